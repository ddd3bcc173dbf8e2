"""The trainer node: learns from the env node or from actors, and publishes its progress."""

import sys
from contextlib import ExitStack, closing
from threading import Event
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.node import Node

from rover_dqn.config.resolution import resolve_config
from rover_dqn.config.schema import TrainConfig
from rover_dqn.nodes.conversions import build_status_message
from rover_dqn.nodes.entry_point import create_secondary_node, run_node
from rover_dqn.nodes.env_protocol import ENV_TOPICS
from rover_dqn.nodes.remote_env import RemoteEnv


def run_trainer(node: Node, parameters: dict[str, Any], shutdown_event: Event) -> None:
    config = resolve_config(parameters)
    # Importing PyTorch takes seconds, so signal handlers and validation of the settings come first.
    from rover_dqn.training.run import Runner, train_in_process

    progress_publisher = node.create_publisher(DiagnosticStatus, "progress", 10)

    def publish_progress(metrics: dict[str, float]) -> None:
        status = build_status_message("trainer", DiagnosticStatus.OK, "training", metrics)
        progress_publisher.publish(status)

    if config.actors:
        train_in_process(config, shutdown_event, publish_progress)
        return
    with ExitStack() as stack:
        env = stack.enter_context(closing(RemoteEnv(node, "env", shutdown_event)))
        validation_env = None
        if config.validation.episodes:
            validation_node = stack.enter_context(create_secondary_node(node, "validation"))
            validation_env = stack.enter_context(
                closing(RemoteEnv(validation_node, "validation", shutdown_event))
            )
        Runner(config, env, validation_env, shutdown_event, publish_progress).run_training()


def main() -> int:
    description = "Train a policy on the environment of an env node."
    return run_node("trainer", run_trainer, description, TrainConfig, (*ENV_TOPICS, "progress"))


if __name__ == "__main__":
    sys.exit(main())
