import importlib.util
import os
import shutil
import sys

import pytest

from lqk.reproduce.study import cache, sources


def costs(workspace):
    return workspace.tables["results"].groupby("solver").cost.agg(list)


def test_a_repeat_computes_nothing_and_more_seeds_only_themselves(workspace):
    workspace.compare()
    first = (workspace.out / "results.csv").read_bytes()
    assert workspace.computed == 8
    workspace.compare("seed=0,1")
    assert workspace.computed == 4
    workspace.compare()
    assert workspace.computed == 0
    assert (workspace.out / "results.csv").read_bytes() == first


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("toy_solver.py", "SHARE = 1.0", "SHARE = 0.5"),
        ("toy_helper.py", "1.0", "0.5"),
        ("solver/scaled.yaml", "1.0", "0.5"),
        ("factor.txt", "1.0", "0.5"),
    ],
)
def test_an_edit_repeats_that_solvers_runs_and_no_others(workspace, monkeypatch, name, old, new):
    monkeypatch.setattr("sys.dont_write_bytecode", False)
    (workspace.mine / "factor.txt").write_text("1.0")
    overrides = ("solver=scaled,gradient_descent", "rate=1", "+scaled.table='my files/factor.txt'")
    workspace.compare(*overrides)
    assert costs(workspace).scaled == costs(workspace).gradient_descent
    before = (workspace.mine / name).stat()
    workspace.edit(name, old, new)
    os.utime(workspace.mine / name, ns=(before.st_atime_ns, before.st_mtime_ns))
    workspace.compare(*overrides)
    assert workspace.computed == 1
    assert costs(workspace).scaled > costs(workspace).gradient_descent


def test_a_module_that_the_caller_has_loaded_is_still_followed(workspace, monkeypatch):
    loaded = importlib.util.module_from_spec(
        importlib.util.spec_from_file_location("toy_helper", workspace.mine / "toy_helper.py")
    )
    loaded.FACTOR = 1.0
    monkeypatch.setitem(sys.modules, "toy_helper", loaded)
    workspace.compare("rate=1")
    workspace.edit("toy_helper.py", "1.0", "0.5")
    workspace.compare("rate=1")
    assert costs(workspace).scaled != costs(workspace).gradient_descent
    assert sys.modules["toy_helper"] is loaded


def test_a_module_of_the_same_name_elsewhere_is_another_solver(workspace, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("sys.path", list(sys.path))
        workspace.compare("rate=1")
    workspace.mine = shutil.copytree(workspace.mine, workspace.root / "other")
    workspace.edit("toy_helper.py", "1.0", "0.5")
    workspace.compare("rate=1")
    assert costs(workspace).scaled != costs(workspace).gradient_descent


def test_the_key_follows_lqks_own_source(tmp_path, monkeypatch):
    monkeypatch.setattr(sources.lqk, "__file__", str(tmp_path / "__init__.py"))
    monkeypatch.setattr(cache, "own_code", sources.own_code.__wrapped__)
    keys = set()
    for text in ("a = 1", "a = 2"):
        (tmp_path / "methods.py").write_text(text)
        keys.add(cache.key({}, []))
    assert len(keys) == 2


def test_other_settings_replace_the_tables_and_spare_the_users_files(workspace):
    workspace.compare("rate=1")
    before = costs(workspace).scaled
    (workspace.out / "tables" / "notes.txt").write_text("mine")
    workspace.compare("rate=1", "noise=0.1", "solver=scaled")
    assert set(workspace.tables["results"].solver) == {"scaled"}
    assert not set(before) & set(costs(workspace).scaled)
    assert (workspace.out / "tables" / "notes.txt").read_text() == "mine"


def test_a_damaged_record_is_made_again(workspace):
    workspace.compare("rate=1")
    before = workspace.untimed()
    record = next((workspace.out / ".lqk" / "cache").iterdir())
    record.write_bytes(record.read_bytes()[:40])
    assert workspace.compare("rate=1") == 0
    assert (workspace.computed, workspace.untimed()) == (1, before)


def test_a_crash_is_marked_spares_the_rest_and_is_never_cached(workspace, capsys):
    (workspace.root / "raise").touch()
    assert workspace.compare() == 1
    assert (
        "CRASHED scaled on fit, 2 runs: RuntimeError: <i>no luck</i> today"
        in capsys.readouterr().err
    )
    results = workspace.tables["results"]
    crashed = (results.solver == "scaled") & (results.rate == 2)
    assert ((results.status == "crashed") == crashed).all()
    (workspace.root / "raise").unlink()
    assert workspace.compare() == 0
    assert set(workspace.tables["results"].status) == {"finished"}


def test_a_file_edited_during_the_study_is_not_mixed_in(workspace, monkeypatch):
    put = cache.Store.put

    def put_and_edit(*args):
        put(*args)
        (workspace.mine / "toy_helper.py").write_text("FACTOR = 0.5")

    monkeypatch.setattr(cache.Store, "put", put_and_edit)
    assert workspace.compare("rate=1", "seed=0,1", "solver=scaled") == 1
    results = workspace.tables["results"]
    assert results.status.to_list() == ["crashed", "finished"]
    assert "changed during the study" in results.message[0]
