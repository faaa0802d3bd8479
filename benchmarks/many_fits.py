"""`power` and `regress_erp` beside a loop of lme4 + lmerTest fits, each in one process with one BLAS thread.

    python -m benchmarks.many_fits [--quick] [--alone] [--sample N]

psylm's time is that of the whole call: building the lists and simulating, or reading the epochs and the cluster test.
R fits a sample of the responses, already in memory, and its mean time is multiplied by their number.
"""

import argparse
import time

import numpy as np
from threadpoolctl import threadpool_limits

import psylm
from benchmarks.calibration_resampling import Study
from tests.mixed.r import run_r

TARGET = 50
FACTORS = "extraction * animacy"
EFFECTS = {"rc_verb[object]": 40, "rc_verb[object, animate]": 30}
LOOP = """
invisible(summary(lmer(Reaction ~ Days + (1 | Subject), sleepstudy)))
system.time(for (name in grep("^y[0-9]+$", names(data), value = TRUE)) {{
  data$y <- data[[name]]; coef(summary(lmer(y ~ {terms}, data)))
}})[["elapsed"]]
"""


def power_case(quick, sample):
    terms, fits = f"{FACTORS} + (1 + {FACTORS} | subject) + (1 + {FACTORS} | item)", 10 if quick else 1000
    lists = psylm.make_lists(psylm.build("relative_clauses_animacy", items=32))
    tables = [
        psylm.by_region(psylm.simulate(lists, subjects=48, effects=EFFECTS, seed=seed), regions=["rc_verb"])
        for seed in range(sample)
    ]

    def run():
        options = {"subjects": 48, "items": 32, "effects": EFFECTS, "simulations": fits}
        psylm.power(f"log(rt) ~ {terms}", "relative_clauses_animacy", **options)

    table = tables[0][["subject", "item", "extraction", "animacy"]]
    yield "power, 48 × 32, 2×2, crossed slopes", fits, run, terms, table, [np.log(each["rt"]) for each in tables]


def erp_cases(quick, sample):
    channels, times = (4, 10) if quick else (32, 150)
    study = Study(24, 160, channels, times, subject_slope_sd=1, item_slope_sd=1, effect=-2, loss=0)
    epochs = study.epochs(0)
    values = epochs.get_data().reshape(len(epochs), -1) * 1e6
    responses = values.T[np.random.default_rng(0).choice(channels * times, sample, replace=False)]
    for name, random in (("intercepts", "1"), ("slopes", "1 + condition")):
        terms = f"condition + ({random} | subject) + ({random} | item)"

        def run(terms=terms):
            psylm.regress_erp(f"eeg ~ {terms}", epochs)

        label = f"regress_erp, {channels} × {times}, 24 × 160, crossed {name}"
        yield label, channels * times, run, terms, epochs.metadata, responses


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--alone", action="store_true", help="time psylm only")
    parser.add_argument("--sample", type=int, default=20, help="responses that R fits")
    options = parser.parse_args()
    sample = 1 if options.quick else options.sample
    for _, _, warm_up, *_ in [*power_case(True, 1), *erp_cases(True, 1)]:
        warm_up()
    print(f"| case | fits | psylm | lme4 + lmerTest, from {sample} fits | ratio | target |\n|---|---|---|---|---|---|")
    cases = [*power_case(options.quick, sample), *erp_cases(options.quick, sample)]
    for name, fits, run, terms, table, responses in cases:
        with threadpool_limits(1):
            start = time.perf_counter()
            run()
            ours = time.perf_counter() - start
        theirs = np.nan
        if not options.alone:
            data = table.assign(**{f"y{number}": np.asarray(values) for number, values in enumerate(responses)})
            theirs = run_r({"data": data}, {"loop": LOOP.format(terms=terms)})["loop"] * fits / sample
        print(f"| {name} | {fits:,} | {ours:.3g} s | {theirs:.4g} s | {theirs / ours:.0f}x | {TARGET}x |", flush=True)


if __name__ == "__main__":
    main()
