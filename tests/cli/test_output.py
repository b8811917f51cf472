import io
import json
import sys

import pytest

from wakeline.cli.output import print_json, print_table, progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def on_terminal(monkeypatch):
    """Call it to print to a terminal of 40 columns. Pytest sets its own streams after the fixtures have run."""

    def switch():
        terminal = Terminal()
        monkeypatch.setenv("COLUMNS", "40")
        monkeypatch.setenv("TERM", "xterm")
        monkeypatch.setattr(sys, "stdout", terminal)
        monkeypatch.setattr(sys, "stderr", terminal)
        return terminal

    return switch


def test_a_table_lines_up_wide_letters_and_shows_text_as_it_is(capsys):
    print_table(["Name", "Hz"], [["海鳥丸", 2.5], ["[b]\x1b", None]], title="A title that is longer than its table")
    assert capsys.readouterr().out.splitlines() == [
        "A title that is longer than its table",
        "",
        " Name     Hz",
        " ────────────",
        " 海鳥丸   2.5",
        " [b]\N{REPLACEMENT CHARACTER}     -",
        "",
    ]


def test_a_long_row_stays_on_one_line_in_a_pipe(capsys):
    print_table(["File", "Hz"], [["x" * 2000, 8000]])
    assert f" {'x' * 2000}   8000" in capsys.readouterr().out.splitlines()


def test_a_long_cell_folds_whole_on_a_narrow_terminal(on_terminal):
    terminal = on_terminal()
    print_table(["File", "Hz"], [["[b]" + "x" * 100, 8000]])
    shown = terminal.getvalue()
    assert shown.count("x") == 100 and "[b]" in shown
    assert max(len(line) for line in shown.splitlines() if "x" in line) <= 40


def test_a_progress_bar_leaves_its_name_and_lines_of_json_whole(on_terminal):
    terminal, record = on_terminal(), {f"field_{number}": number for number in range(20)}
    with progress("a[/b].toml") as report:
        report(1, 2)
        print_json([record])
    assert f"{json.dumps(record)}\n" in terminal.getvalue()
    assert "a[/b].toml" in terminal.getvalue()
