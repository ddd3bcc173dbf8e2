"""A node's options as ROS parameters, with descriptors."""

from collections.abc import Callable, Collection, Sequence
from typing import TypeVar

from pydantic.fields import FieldInfo
from rcl_interfaces.msg import FloatingPointRange, ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from rover_dqn.errors import SettingsError
from rover_dqn.utils.settings import Settings

Options = TypeVar("Options", bound=Settings)


def declare_options(
    node: Node,
    options: Options,
    dynamic_names: Collection[str] = (),
    on_change: Callable[[Options], None] = lambda _: None,
) -> None:
    """Declare each value of `options`, as read-only unless it is one of `dynamic_names`.

    `on_change` receives all the options after each valid change.
    """
    fields = type(options).model_fields
    for name, value in options.model_dump(mode="json", exclude_none=True).items():
        if node.has_parameter(name):  # A flag may have overridden its value.
            node.undeclare_parameter(name)
        descriptor = _build_descriptor(fields[name], name in dynamic_names)
        node.declare_parameter(name, value, descriptor, ignore_override=True)
    node.set_descriptor(
        "use_sim_time", ParameterDescriptor(type=Parameter.Type.BOOL.value, read_only=True)
    )

    def apply_parameters(parameters: Sequence[Parameter]) -> SetParametersResult:
        nonlocal options
        try:
            changes = {}
            for parameter in parameters:
                if parameter.name not in dynamic_names:
                    raise SettingsError(f"Restart the node to change '{parameter.name}'.")
                changes[parameter.name] = options.parse_field(parameter.name, parameter.value)
        except SettingsError as error:
            return SetParametersResult(successful=False, reason=str(error))
        options = options.model_copy(update=changes)
        on_change(options)
        return SetParametersResult(successful=True)

    node.add_on_set_parameters_callback(apply_parameters)


def _build_descriptor(field: FieldInfo, is_dynamic: bool) -> ParameterDescriptor:
    descriptor = ParameterDescriptor(description=field.description or "", read_only=not is_dynamic)
    if is_dynamic:
        limits = {
            key: float(getattr(constraint, key))
            for constraint in field.metadata
            for key in ("gt", "ge", "le")
            if hasattr(constraint, key)
        }
        minimum = limits["gt"] if "gt" in limits else limits["ge"]
        descriptor.floating_point_range = [
            FloatingPointRange(from_value=minimum, to_value=limits["le"])
        ]
        if "gt" in limits:
            descriptor.additional_constraints = f"greater than {minimum:g}"
    return descriptor
