"""Reading the viewer's pages without a browser."""

import html
import io
import re

import pandas as pd


def get(client, path, status=200, /, **query):
    response = client.get(path, query_string=query)
    assert response.status_code == status, words(response.text)
    return response.text


def words(page):
    return " ".join(html.unescape(re.sub(r"<[^<>]*>", " ", page)).split())


def python_of(page):
    return html.unescape(re.search(r'id="python".*?<code>(.*?)</code>', page, re.S)[1])


def downloads(page):
    found = re.findall(r'href="([^"]*)" id="download-(\w+)"', page)
    return {name: html.unescape(link) for link, name in found}


def links(page, path):
    return [html.unescape(link) for link in re.findall(rf'href="({path}\?[^"]*)"', page)]


def points(page):
    """The links from a page's figures, with their labels."""
    found = re.findall(r'<a href="([^"]*)"[^>]*><title>(.*?)</title>', page)
    return [(html.unescape(link), html.unescape(label)) for link, label in found]


def table_at(client, link, name):
    return pd.read_csv(io.BytesIO(client.get(f"{link}&download={name}").data))


def shown_table(page, name):
    """The cells of the panel `name`, as text."""
    table = re.search(rf'id="{name}".*?</table>', page, re.S)[0]
    rows = re.findall(r"<tr>(.*?)</tr>", table, re.S)
    header, *cells = [list(map(words, re.findall(r"<t[hd].*?</t[hd]>", row))) for row in rows]
    return pd.DataFrame(cells, columns=header)


def sentences(page):
    return list(map(words, re.findall(r'<p class="sentence">(.*?)</p>', page, re.S)))


def tokens(page, side="condition"):
    """The role and the text of each token in a prompt of a pair's page."""
    section = re.search(rf'id="{side}_prompts".*?</section>', page, re.S)[0]
    found = re.findall(r'class="token ?(\w*)">(.*?)<', section)
    return [(role, html.unescape(text)) for role, text in found]


def commands(page):
    return [html.unescape(text) for text in re.findall(r"<code>(nmph .*?)</code>", page)]
