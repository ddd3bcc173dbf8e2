"""The env node: serves the configured environment as `env`, and a second one as `validation`."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event
from typing import Any

from gymnasium.vector import VectorEnv
from rclpy.node import Node

from rover_dqn.config.resolution import resolve_config
from rover_dqn.config.schema import TrainConfig
from rover_dqn.nodes.entry_point import create_secondary_node, run_node
from rover_dqn.nodes.env_protocol import ENV_TOPICS
from rover_dqn.nodes.env_server import EnvServer


def serve_environments(node: Node, parameters: dict[str, Any], shutdown_event: Event) -> None:
    config = resolve_config(parameters)
    with closing(config.make_training_env()) as env:
        if config.validation.episodes:
            _serve_with_validation(node, env, config, shutdown_event)
        else:
            EnvServer(node, env).serve(shutdown_event)


def _serve_with_validation(
    node: Node, env: VectorEnv, config: TrainConfig, shutdown_event: Event
) -> None:
    """Serve `env`, and the validation environment on a second thread, until either stops."""
    with (
        closing(config.make_validation_env()) as validation_env,
        create_secondary_node(node, "validation") as validation_node,
        ThreadPoolExecutor(1) as pool,
    ):
        validation_server = EnvServer(validation_node, validation_env, "validation")
        future = pool.submit(validation_server.serve, shutdown_event)
        future.add_done_callback(lambda _: shutdown_event.set())
        try:
            EnvServer(node, env).serve(shutdown_event)
        finally:
            shutdown_event.set()
        future.result()


def main() -> int:
    description = "Serve an environment to a trainer node."
    return run_node("env", serve_environments, description, TrainConfig, ENV_TOPICS)


if __name__ == "__main__":
    sys.exit(main())
