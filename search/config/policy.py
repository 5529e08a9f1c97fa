"""How a search's time is shared out. Every share of `--time` stands here."""

# With neither --time nor --trials.
DEFAULT_SECONDS = 180.0

# Trials

# A level's runs are this many times as long as those below, and about as many times fewer.
GROWTH = 3
# Starting and scoring a shorter run would cost more than its training.
SHORTEST_RUN_SECONDS = 0.25
# The first level has time for so many steps, and a run is widened only if it has time for so many.
FEWEST_STEPS, ENOUGH_STEPS = 16, 120
# The levels below the final one share this much of the time.
SCREENING_SHARE = 0.58
# A run at the final level trains for at most this share, so that a refit takes under a quarter.
FINAL_RUN_SHARE = 0.16
# If that is too little for so many of the narrowest steps, it may take so many cores of a machine.
AMPLE_STEPS, FINAL_RUN_CORES = 480, 4
# Validating takes about this share of a run.
VALIDATION_SHARE = 0.1
# A search compares its best runs on as many users as can be ranked in about this time,
VALIDATION_SECONDS = 2.0
# and tests on as many as can be in this share of the time, if those are more.
TEST_SHARE = 0.05
# A model's published default often needs hours. It gets this share for each of up to three slots.
DEFAULT_TRIAL_SHARE = 0.03
# Among several models, one is left out if a trial that cannot be cut short needs over this share.
UNBROKEN_TRIAL_SHARE = 0.15
# A leading trial may be stopped at any moment, so it gives this share of its time to checkpoints.
CHECKPOINT_SHARE = 0.03
# One step or validation of a user's model counts as hung after this share.
HANG_SHARE = 0.25

# Baselines run on one core beside the trials. These are shares of the current command's time.

# For the first setting of each, even if that is only tested, after the trials.
BASELINE_SHARE = 0.25
# For their other settings.
BASELINE_TUNING_SHARE = 0.06
# Under --trials alone, the baselines take their shares of this many seconds.
UNTIMED_BASELINE_SECONDS = 2000.0

# Selection follows the trials. These are the most that it may keep back from them, as shares of
# the time since the folder's last export.

# For rerunning and testing the finalists,
RERUN_SHARE = 0.2
# or for the same when the user has asked for reruns with --confirm-seeds.
ASKED_RERUN_SHARE = 0.5
# For making a blend and exporting it, beyond the export of its slowest member.
BLEND_SHARE = 0.2
# For training the winner on every row.
EVERY_ROW_SHARE = 0.25
# A resumed search that has only selection left gets at least this share of the whole time,
RESUMED_SELECTION_SHARE = 0.3
# or this long, if outdated trials must first be scored again.
RESCORING_SECONDS = 40.0

# The best trials that are rerun, their further seeds, and the most members that a blend may have.
FINALISTS = 3
RERUNS = 2
BLEND_MEMBERS = 4

# Fixed costs

# Predicted times are multiplied by this: timings drift, and test may have more users.
MARGIN = 1.15
# With a winner in hand, Ray is not started for trials that would have less time than this.
RAY_START_SECONDS = 5.0
# A trial is not started with less time than this to run.
SHORTEST_TRIAL_SECONDS = 1.0
# Stopping Ray, writing the export and the report, and leaving Python.
EXIT_SECONDS = 3.2
# After Ctrl-C or SIGTERM, the winner is exported untested if its test would take longer than this.
INTERRUPT_SECONDS = 8.0
