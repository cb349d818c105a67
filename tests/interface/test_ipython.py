"""A real IPython: the extension in process, and `nmph shell` on a terminal."""

import os
import signal
import sys

import pexpect
import pytest
from IPython.core.completer import provisionalcompleter
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import nmph_db


@pytest.fixture
def shell(finished, tmp_path, monkeypatch):
    finished.copy_to(tmp_path / "nmph.db")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    yield InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    InteractiveShell.clear_instance()


def value(shell, cell):
    result = shell.run_cell(cell)
    result.raise_error()
    return result.result


def test_the_extension_readies_names_and_lists_runs(shell, capsys):
    value(shell, "pd = 'mine'\n%load_ext nmph_db")
    assert "full" in capsys.readouterr().out
    assert value(shell, "db['full'].status, pd, analysis.__name__, callable(plt.show)") == (
        ("complete", "mine", "nmph_db.analysis", True)
    )


def test_the_extension_creates_no_store(shell, capsys, tmp_path):
    (tmp_path / "nmph.db").unlink()
    value(shell, "%load_ext nmph_db")
    assert "nmph_db.connect" in capsys.readouterr().out
    assert not (tmp_path / "nmph.db").exists()


def test_sql_magic(shell):
    value(shell, "%load_ext nmph_db\nname = 'full'")
    cell = "%%nmph_sql found\nselect pair_id from pair_details where run = :name and pair_id < 3"
    assert sorted(value(shell, cell).pair_id) == [0, 1, 2] == sorted(value(shell, "found").pair_id)
    assert value(shell, "%nmph_sql select '$name {name}' as text").text[0] == "$name {name}"
    error = shell.run_cell("%nmph_sql delete from runs").error_in_exec
    assert isinstance(error, nmph_db.PermissionDeniedError)


def test_tab_completes_run_names(shell):
    value(shell, "%load_ext nmph_db")
    with provisionalcompleter():
        assert [c.text for c in shell.Completer.completions('db["fu', 6)] == ["full"]


def test_a_mistyped_name_gets_a_hint_and_no_traceback(shell, capsys):
    value(shell, "%load_ext nmph_db")
    shell.run_cell("db['fulll']")
    out = capsys.readouterr().out
    assert "Did you mean 'full'" in out and "Traceback" not in out


@pytest.mark.parametrize(
    ("expression", "fact"),
    [("db", "complete"), ("db['full']", "12 searched"), ("db['full'].config", "1-4,9")],
)
def test_objects_show_themselves(shell, expression, fact):
    value(shell, "%load_ext nmph_db")
    forms, _ = shell.display_formatter.format(value(shell, expression))
    assert fact in forms["text/plain"] and fact in forms["text/html"]
    assert "<table" in forms["text/html"]


def test_ctrl_c_returns_to_the_prompt_and_the_run_resumes(finished, model, tmp_path):
    finished.copy_to(tmp_path / "nmph.db")
    plain = {
        "IPY_TEST_SIMPLE_PROMPT": "1",
        "IPYTHONDIR": str(tmp_path / "ipython"),
        "TERM": "xterm",
    }
    terminal = pexpect.spawn(
        sys.executable,
        ["-m", "nmph_db", "shell"],
        cwd=tmp_path,
        env=os.environ | plain,
        timeout=240,
        preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.SIG_DFL
        ),  # background jobs ignore it
    )
    with terminal:
        terminal.expect(r"(?s)full.*In \[1\]")
        options = "groups='0.4:0.8:0.4', per_group=150, repetitions=[250], interference_sample=0"
        terminal.sendline(f"db.run({model!r}, 'long', {options})")
        terminal.expect("long: search")
        terminal.sendintr()
        terminal.expect(r"(?s)Continue with db\['long'\].resume\(\).*In \[2\]")
        terminal.sendline("print('before', db['long'].status, 'after', db['long'].resume().status)")
        terminal.expect("before interrupted after complete")
        terminal.sendline("exit")
        terminal.expect(pexpect.EOF)
    assert terminal.exitstatus == 0
