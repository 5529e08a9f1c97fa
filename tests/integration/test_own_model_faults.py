"""A user's model that hangs or exits."""

import signal

from tests.launching import search, trials
from tests.own_models import HANG, SMALL, write_model


def test_on_ray_an_exit_fails_its_trial_and_a_hang_that_blocks_signals_is_listed_when_time_ends(
    tmp_path,
):
    deaf = f"import signal; signal.signal(signal.SIGALRM, signal.SIG_IGN); {HANG}"
    write_model(tmp_path, "backward", f"self.params.lr < 0.002 and sys.exit(0); {deaf}")
    search(tmp_path, f"--model own.py --out out --trials 2 --time 40s {SMALL}").finish(1)
    exited, hung = trials(tmp_path / "out")
    assert (exited["state"], exited["reason"]) == ("failed", "the model called sys.exit(0)")
    assert (hung["state"], hung["reason"][:7]) == ("failed", "it hung")


def test_a_signal_ends_a_hang_in_the_test(tmp_path):
    write_model(tmp_path, "deployed", HANG)
    launch = search(tmp_path, f"--model own.py --out out --trials 1 {SMALL}")
    launch.wait_until((tmp_path / "reached").exists)
    launch.process.send_signal(signal.SIGTERM)
    launch.wait_until(lambda: launch.process.poll() is not None, seconds=30)
    launch.finish(130).wait_until(lambda: not launch.processes(), seconds=20)
