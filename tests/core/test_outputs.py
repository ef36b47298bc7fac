import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from propter import InputError
from propter.core.outputs import OutputDirectory, recover_pending_save, write_files

needs_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork, signals and file modes")
MANIFEST_NAME = ".propter-files.json"
OLD_FILES = {"a.csv": "old a", "b.csv": "old b", "c.csv": "old c"}
NEW_FILES = {"a.csv": "new a", "b.csv": "new b", "c.csv": "new c"}


def read_visible_files(directory):
    return {path.name: path.read_text() for path in directory.iterdir() if not path.name.startswith(".")}


def list_hidden_files(directory):
    return [path.name for path in directory.glob(".*")]


def test_manifest_files_are_replaced_after_directory_is_moved(tmp_path):
    OutputDirectory(tmp_path / "deep" / "first").write({"a.csv": "text", "b.csv": b"bytes", "c.csv": iter(["x", "y"])})
    moved = (tmp_path / "deep" / "first").rename(tmp_path / "second")
    assert read_visible_files(moved) == {"a.csv": "text", "b.csv": "bytes", "c.csv": "xy"}
    assert tmp_path.name not in (moved / MANIFEST_NAME).read_text()
    OutputDirectory(moved).write({"another.csv": ""})
    assert read_visible_files(OutputDirectory(moved).write(NEW_FILES)) == NEW_FILES | {"another.csv": ""}


@pytest.mark.parametrize("history", ["never saved", "edited", "corrupt manifest", "link"])
def test_user_file_is_replaced_only_with_force(tmp_path, history):
    directory = OutputDirectory(tmp_path / "out").write({} if history == "never saved" else OLD_FILES)
    if history == "link":
        (directory / "b.csv").rename(tmp_path / "kept.csv")
        (directory / "b.csv").symlink_to(tmp_path / "kept.csv")
    elif history == "corrupt manifest":
        (directory / MANIFEST_NAME).write_text("[")
    else:
        (directory / "b.csv").write_text("user content")
    before = read_visible_files(directory)
    with pytest.raises(InputError, match=r"b\.csv was not written by propter.*force=True"):
        OutputDirectory(directory).check_writable(["b.csv"])
    with pytest.raises(InputError, match="force=True"):
        OutputDirectory(directory).write(NEW_FILES)
    assert (read_visible_files(directory), list_hidden_files(directory)) == (before, [MANIFEST_NAME])
    assert read_visible_files(OutputDirectory(directory, force=True).write(NEW_FILES)) == NEW_FILES
    assert history != "link" or (tmp_path / "kept.csv").read_text() == "old b"


@pytest.mark.parametrize("input_path", ["out/b.csv", "out/../out/./b.csv", "soft.csv", "hard.csv", "alias/b.csv"])
def test_input_is_never_replaced_through_any_path(tmp_path, monkeypatch, input_path):
    monkeypatch.chdir(tmp_path)
    directory = OutputDirectory(tmp_path / "out").write(OLD_FILES)
    Path("soft.csv").symlink_to("out/b.csv")
    Path("hard.csv").hardlink_to("out/b.csv")
    Path("alias").symlink_to("out")
    with pytest.raises(InputError, match=r"b\.csv is an input"):
        OutputDirectory(directory, force=True, inputs=[None, "absent.csv", input_path]).write(NEW_FILES)
    assert read_visible_files(directory) == OLD_FILES


def test_identical_content_is_not_rewritten(tmp_path):
    (tmp_path / "a.csv").write_text("new a")
    before = (tmp_path / "a.csv").stat().st_ino
    assert read_visible_files(OutputDirectory(tmp_path, inputs=[tmp_path / "a.csv"]).write(NEW_FILES)) == NEW_FILES
    assert (tmp_path / "a.csv").stat().st_ino == before


@needs_posix
def test_replaced_file_keeps_permissions(tmp_path):
    (OutputDirectory(tmp_path).write(OLD_FILES) / "a.csv").chmod(0o600)
    assert (OutputDirectory(tmp_path).write(NEW_FILES) / "a.csv").stat().st_mode & 0o777 == 0o600


def test_directory_at_target_path_is_rejected(tmp_path):
    (tmp_path / "b.csv").mkdir()
    with pytest.raises(InputError, match="a directory has that name"):
        OutputDirectory(tmp_path, force=True).write(NEW_FILES)
    assert [path.name for path in tmp_path.iterdir()] == ["b.csv"]


@pytest.mark.parametrize(
    ("exception", "expected_type"),
    [(OSError(28, "No space left"), InputError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_exception_during_write_rolls_back(tmp_path, exception, expected_type):
    def generate_lines():
        yield "half"
        raise exception

    OutputDirectory(tmp_path).write(OLD_FILES)
    with pytest.raises(expected_type):
        OutputDirectory(tmp_path).write(NEW_FILES | {"c.csv": generate_lines()})
    with pytest.raises(expected_type):
        write_files({tmp_path / "a.csv": generate_lines()})
    assert (read_visible_files(tmp_path), list_hidden_files(tmp_path)) == (OLD_FILES, [MANIFEST_NAME])


# For step = 0, 1, ..., saves NEW_FILES in a child process that receives a signal at file system call number `step`.
INTERRUPTED_SAVES_SCRIPT = f"""
import itertools, os, sys
from propter.core.outputs import OutputDirectory

for step in itertools.count():
    directory = OutputDirectory(f"{{sys.argv[1]}}/{{step:03}}").write({OLD_FILES})
    if not os.fork():
        calls = itertools.count()
        def interrupt(event, _):
            if (event == "open" or event.startswith("os.")) and next(calls) == step:
                os.kill(os.getpid(), int(sys.argv[2]))
        sys.addaudithook(interrupt)
        try:
            OutputDirectory(directory).write({NEW_FILES})
        except KeyboardInterrupt:
            os._exit(1)
        os._exit(0)
    if not os.wait()[1]:
        break
"""


def run_interrupted_saves(root, signal_number):
    script = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n" + INTERRUPTED_SAVES_SCRIPT
    subprocess.run([sys.executable, "-c", script, root, str(int(signal_number))], check=True, timeout=100)
    return sorted(root.iterdir())


@needs_posix
def test_save_is_atomic_under_sigint(tmp_path):
    states = [read_visible_files(directory) for directory in run_interrupted_saves(tmp_path, signal.SIGINT)]
    assert states == [OLD_FILES] * states.count(OLD_FILES) + [NEW_FILES] * states.count(NEW_FILES)
    assert min(states.count(OLD_FILES), states.count(NEW_FILES)) > 3


@needs_posix
def test_save_is_recoverable_after_sigkill(tmp_path):
    directories = run_interrupted_saves(tmp_path / "killed", signal.SIGKILL)
    mixed = [directory for directory in directories if read_visible_files(directory) not in (OLD_FILES, NEW_FILES)]
    assert len(mixed) == len(NEW_FILES) - 1  # Only between one rename and the next.

    edited = Path(shutil.copytree(mixed[0], tmp_path / "edited"))
    (edited / "a.csv").write_text("user content")
    recover_pending_save(edited)
    assert read_visible_files(edited) == NEW_FILES | {"a.csv": "user content"}

    for directory in directories:
        unrecovered = Path(shutil.copytree(directory, tmp_path / "unread" / directory.name))
        recover_pending_save(directory)
        assert read_visible_files(directory) in (OLD_FILES, NEW_FILES)
        for saved_directory in (directory, unrecovered):
            OutputDirectory(saved_directory).write(dict.fromkeys(NEW_FILES, "next"))
            assert (read_visible_files(saved_directory), list_hidden_files(saved_directory)) == (
                dict.fromkeys(NEW_FILES, "next"),
                [MANIFEST_NAME],
            )


def test_concurrent_saves_are_serialised(tmp_path):
    with ThreadPoolExecutor(4) as threads:
        list(
            threads.map(
                lambda number: OutputDirectory(tmp_path).write(dict.fromkeys(NEW_FILES, str(number))), range(20)
            )
        )
    assert len(set(read_visible_files(tmp_path).values())) == 1


def test_recovery_without_pending_save_changes_nothing(tmp_path):
    recover_pending_save(tmp_path)
    recover_pending_save(tmp_path / "absent")
    assert not list(tmp_path.iterdir())


def test_simulate_replaces_user_files_only_with_force(tmp_path, cli):
    (tmp_path / "truth.csv").write_text("source,target\na,b\n")
    exit_code, _, message = cli("simulate", "--out", tmp_path)
    assert (exit_code, list(read_visible_files(tmp_path))) == (2, ["truth.csv"])
    assert "--force" in message
    assert cli("simulate", "--out", tmp_path, "--force")[0] == 0
    assert cli("simulate", "--out", tmp_path, "--seed", 1)[0] == 0
    assert "is an input" in cli("simulate", "--out", tmp_path, "--graph", tmp_path / "truth.csv", "--force")[2]
