import io
import logging
from contextlib import redirect_stderr

from rover_dqn.training.progress import log_to_stderr


def test_log_to_stderr_prints_once_when_nested_and_restores_logger(capsys):
    logger = logging.getLogger("rover_dqn")
    expected = (list(logger.handlers), logger.level, logger.propagate)
    with log_to_stderr(), log_to_stderr():
        logging.getLogger("rover_dqn.distributed.actor_pool").info("actor %d", 1)
        logging.getLogger("rover_dqn.envs.unity").info("environment detail")
        logging.getLogger("rover_dqn.envs.unity").warning("environment warning")
    assert capsys.readouterr().err == "actor 1\nenvironment warning\n"
    assert (logger.handlers, logger.level, logger.propagate) == expected


def test_log_to_stderr_ignores_closed_pipe():
    class ClosedPipe(io.StringIO):
        def write(self, text):
            raise BrokenPipeError

    with redirect_stderr(ClosedPipe()), log_to_stderr():
        logging.getLogger("rover_dqn.training").info("discarded")
