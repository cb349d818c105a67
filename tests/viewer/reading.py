"""Reading the viewer's pages without a browser."""

import html
import re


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
