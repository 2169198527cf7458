import numpy as np
import pandas as pd
import pytest
from numba.core import event
from scipy import stats

import lqk
from lqk.problems import example5
from lqk.reproduce.cli import main
from lqk.reproduce.configuration import Arguments
from lqk.reproduce.study import analysis, findings
from lqk.reproduce.study.plan import plan


def planned(*overrides, config_dir=None):
    return plan(Arguments("compare", overrides, config_dir))


def test_a_row_is_what_minimize_gives_within_the_budget(workspace):
    overrides = "problem=example5 solver=discrete_gradient,gradient_descent rate=0.005,10 seed=0"
    assert workspace.compare(*overrides.split(), "passes=400", "iterations=50") == 0
    results = pd.read_csv(workspace.out / "results.csv").set_index(["solver", "rate"])
    assert results.cost["discrete_gradient", 0.005] == pytest.approx(251.947584734452, abs=1e-7)
    assert results.cost["gradient_descent", 0.005] == pytest.approx(251.8981, abs=1e-4)
    assert results.status.to_list() == ["finished", "finished", "finished", "diverged"]
    assert results.increases.to_list()[:3] == [0, 0, 0]
    assert results.increases["gradient_descent", 10] > 0

    cut = results.loc["discrete_gradient", 10]
    last, beyond = (
        lqk.minimize(example5.problem(), lqk.DiscreteGradient(10), cut.nit + n) for n in (0, 1)
    )
    assert (cut.cost, cut.nfev) == (pytest.approx(last.fun, rel=1e-14), last.nfev)
    assert last.nfev <= 400 < beyond.nfev


def test_rates_are_tuned_on_the_true_cost_of_other_seeds(workspace):
    workspace.compare("rate=0.03,0.3,2", "noise=0.6", "passes=200", "tuning_seeds=8,9")
    tuning, results = workspace.tables["tuning"], workspace.tables["results"]
    assert (set(tuning.seed), set(results.seed)) == ({8, 9}, {0})
    assert tuning.groupby("solver").size().to_list() == [6, 6]
    means = tuning.groupby("rate")[["cost", "true_cost"]].mean()
    assert means.cost.idxmin() != means.true_cost.idxmin()
    assert set(results.rate[results.tuned]) == {means.true_cost.idxmin()}


def test_seeds_move_the_start_of_a_problem_that_draws_nothing(workspace):
    workspace.compare("problem=example5", "rate=0.01", "seed=0,1,2")
    costs = workspace.tables["results"].pivot(index="seed", columns="solver", values="cost")
    assert costs.scaled.nunique() == 3
    np.testing.assert_array_equal(costs.scaled, costs.gradient_descent)


def test_the_clock_leaves_out_scoring_and_compiling(workspace):
    workspace.edit(
        "toy_solver.py",
        "        factor = SHARE",
        "        if block.iterate.run.nfev > 20:\n            late(1.0)\n        factor = SHARE",
    )
    workspace.edit(
        "toy_solver.py", "SHARE = 1.0", "import numba\nSHARE = 1.0\nlate = numba.njit(lambda x: x)"
    )
    with event.install_timer("numba:compile", (compiling := []).append):
        workspace.compare("solver=scaled", "rate=1", "seed=0", "+fit.scoring_seconds=0.1")
    assert 0 < workspace.tables["results"].seconds.item() < min(0.1, sum(compiling))


def test_the_summary_follows_the_data(workspace):
    workspace.compare("solver=scaled,gradient_descent", "rate=0.1", "gain=0.2", "seed=0,1,2")
    tables = workspace.tables
    won = tables["winners"].set_index("criterion")
    assert won.loc["lowest true cost", ["winner", "outcome"]].to_list() == [
        "gradient_descent",
        "loses",
    ]
    scores = tables["results"].pivot(index="seed", columns="solver", values="true_cost")
    assert won.best["lowest true cost"] == pytest.approx(scores.gradient_descent.median())
    interval = stats.ttest_rel(scores.gradient_descent, scores.scaled).confidence_interval(0.95)
    np.testing.assert_allclose(tables["paired"][["low", "high"]].iloc[0], interval)
    ends = (
        tables["curves"]
        .query("quantity == 'true_cost' and measure == 'passes'")
        .groupby("solver")
        .last()
    )
    np.testing.assert_allclose(
        ends[["low", "median", "high"]], scores.quantile([0.25, 0.5, 0.75]).T
    )
    assert (
        "scaled loses to gradient_descent on lowest" in (workspace.out / "report.json").read_text()
    )

    workspace.compare("solver=scaled,gradient_descent", "rate=0.1", "gain=3")
    assert workspace.tables["winners"].outcome[0] == "wins"


def test_a_problem_that_ignores_the_seed_for_its_draws_is_not_compared(workspace, capsys):
    workspace.edit("toy_fit.py", "default_rng(seed)", "default_rng()")
    assert workspace.compare("rate=1") == 1
    assert "differs each time" in capsys.readouterr().err
    assert set(workspace.tables["results"].status) == {"crashed"}


def test_a_solver_that_takes_no_rate_wins_nothing_for_its_rates(workspace):
    (workspace.mine / "solver" / "fixed.yaml").write_text(
        "_target_: lqk.GradientDescent\nrate: {_target_: lqk.cycle, _args_: [0.5]}"
    )
    assert workspace.compare("solver=fixed,gradient_descent", "rate=0.5,2,1000") == 0
    won = workspace.tables["winners"].set_index("criterion")
    assert won.winner["most rates with no increase"] == "gradient_descent"
    page = (workspace.out / "report.json").read_text()
    assert "The swept rate does not reach fixed" in page
    assert "fixed on fit" not in page  # as tuned to an end of the grid


def test_a_solver_that_diverges_is_not_left_out_of_the_summary(workspace):
    workspace.compare("rate=1", "gain=1000", "seed=0,1")
    assert "scaled ends with no verdict" in (workspace.out / "report.json").read_text()


def test_nobody_wins_by_less_than_can_be_measured():
    solvers = {"problem": "p", "solver": list("abc"), "seed": 0}
    results = pd.DataFrame(solvers).assign(
        rate=1.0, tuned=True, swept=True, cost=1.0, true_cost=1.0, score=1.0
    )
    work = pd.DataFrame(solvers).assign(tolerance=0.1, passes=[103, 101, 121], seconds=[1.05, 1, 2])
    won = findings.winners(results, work, [100, 120])
    assert won.winner.to_list()[2:] == ["a and b", "a and b"]
    exact = findings.winners(results.assign(true_cost=np.nan), work, [100, 120])
    assert exact.winner[1] == "b"


def test_nobody_meets_a_target_where_nobody_descends(workspace):
    assert workspace.compare("rate=1000") == 0
    won = workspace.tables["winners"]
    assert set(won.winner[won.criterion.str.contains("target")]) == {"none"}
    assert (workspace.tables["profiles"].share == 0).all()


def test_one_plus_adds_to_a_list_and_two_replace_it():
    assert planned("solver=adam", "+seed=7").seeds == [0, 1, 2, 3, 4, 7]
    assert planned("solver=adam", "++seed=7").seeds == [7]


def test_a_whole_setting_stays_whole(workspace):
    workspace.edit("solver/scaled.yaml", "gain: 1.0", "k: 2")
    study = planned("solver=scaled", "k=3", config_dir=workspace.mine)
    assert repr(study.solvers["scaled"].settings["k"]) == "3"


def test_profiles_match_a_case_worked_by_hand():
    work = pd.DataFrame(
        {"problem": "p", "tolerance": 0.1, "seconds": 1.0, "solver": list("ababab")}
        | {"seed": [0, 0, 1, 1, 2, 2], "passes": [10, 30, 8, 4, np.inf, 5]}
    )
    curves = analysis.profiles(work).query("measure == 'passes'")
    assert curves[["solver", "ratio", "share"]].to_numpy().tolist() == [
        *(["a", 1, 1 / 3], ["a", 2, 2 / 3], ["a", 6, 2 / 3]),
        *(["b", 1, 2 / 3], ["b", 3, 1], ["b", 6, 1]),
    ]


def test_a_diverged_seed_ranks_last_and_is_not_dropped():
    assert analysis.quantile([1, np.nan, 2]) == 2
    assert analysis.quantile([1, np.inf, np.inf, 2]) == np.inf


def test_the_default_study_spans_eight_decades_and_takes_in_the_users_files(workspace):
    study = planned(config_dir=workspace.mine)
    assert study.rates[-1] / study.rates[0] == pytest.approx(1e8)
    assert list(study.problems) == ["example5", "witsenhausen", "fit"]
    assert list(study.solvers)[:2] == ["discrete_gradient", "gradient_descent"]
    assert {"armijo", "nesterov", "adam", "lbfgs", "scaled"} <= set(study.solvers)


def test_the_full_preset_names_every_problem_of_the_catalogue():
    assert sorted(planned("preset=full", "solver=adam").problems) == Arguments("").options(
        "problem"
    )


@pytest.mark.slow
def test_the_full_preset_runs_every_solver_on_every_problem_of_the_catalogue(workspace):
    small = "preset=full rate=0.001 seed=1 iterations=2 checkpoints=2 launcher=basic"
    assert main(["compare", *small.split(), f"output_dir={workspace.out}"]) == 0
    tables, catalogue = workspace.tables, Arguments("compare").options("problem")
    assert sorted(set(tables["results"].problem)) == catalogue
    assert sorted(set(tables["functions"].problem)) == catalogue
    assert "failed" not in set(tables["results"].status)


def test_a_file_may_place_the_swept_rate_itself(workspace):
    (workspace.mine / "solver" / "placed.yaml").write_text(
        "_target_: lqk.GradientDescent\nrate: {_target_: lqk.cycle, _args_: ['${rate}', '${rate}']}"
    )
    assert workspace.compare("solver=gradient_descent,placed", "rate=0.5") == 0
    costs = workspace.tables["results"].groupby("solver").cost.agg(list)
    assert costs.placed == costs.gradient_descent


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("solver=adma", "did you mean adam"),
        ("pases=3", "did you mean passes"),
        ("rate=1,-1", "rates must be positive"),
        ("seed=9", "both seeds and tuning_seeds"),
        ("seed=range(10,1000000000)", "number of runs"),
        ("seed=range(0,3,0)", "cannot be read"),
        ("passes=1,2", "takes one value"),
        ("scaled.rate=2", "the sweep sets"),
        ("launcher=pbs", "no launcher pbs"),
        ("quantiles=0.6,0.9", "quantiles"),
        ("full", "KEY=VALUE"),
    ],
)
def test_a_bad_setting_is_refused_before_anything_is_written(workspace, capsys, override, message):
    assert workspace.compare(override) == 2
    assert message in capsys.readouterr().err
    assert not workspace.out.exists()


def test_a_bad_argument_of_a_solver_is_refused_before_any_run(workspace, capsys):
    assert workspace.compare("solver=adam", "beta1=2") == 2
    assert "solver adam: beta1" in capsys.readouterr().err
