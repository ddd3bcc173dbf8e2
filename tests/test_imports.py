"""The import rules between packages. Imports inside functions and under TYPE_CHECKING count."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter

import pytest

from tests.support.paths import ROOT

_BASE = "utils geometry core"
_RUNTIME = f"{_BASE} perception navigation policy runtime"
_EVALUATION = f"{_RUNTIME} envs tasks config evaluation"
_TRAINING = f"{_EVALUATION} learning distributed training"
# For each package: the packages or modules that it may import, and the libraries that it must not.
IMPORT_RULES = {
    "utils": ("", "torch rclpy gz ray"),
    "geometry": ("utils", "torch rclpy gz ray cv2"),
    "core": ("utils geometry", "torch rclpy gz ray"),
    "perception": (_BASE, "torch rclpy gz ray numba"),
    "navigation": (_BASE, "torch rclpy gz ray"),
    "policy": (f"{_BASE} perception", "torch rclpy gz ray numba"),
    "runtime": (_RUNTIME, "torch rclpy gz ray"),
    "envs": (f"{_BASE} navigation", "torch rclpy ray"),
    "learning": (f"{_BASE} perception navigation policy", "rclpy gz ray"),
    "tasks": (f"{_BASE} perception navigation envs", "torch rclpy ray"),
    "config": (
        f"{_BASE} perception policy tasks envs.gazebo.options envs.gazebo.robot learning.options",
        "torch rclpy ray",
    ),
    "evaluation": (_EVALUATION, "torch rclpy ray"),
    "distributed": ("utils core learning", "rclpy gz"),
    "training": ("utils core policy learning tasks config evaluation distributed", "rclpy gz ray"),
    "pretraining": (f"{_BASE} perception envs learning", "rclpy ray"),
    "bringup": (_TRAINING, "torch rclpy"),
    "nodes": (_TRAINING, ""),
}
MODULE_PATHS = {
    ".".join(path.relative_to(ROOT / "rover_dqn").with_suffix("").parts): path
    for path in sorted((ROOT / "rover_dqn").rglob("*.py"))
    if path.name != "__init__.py"
}


def list_imports(path):
    """Return the dotted name of everything that the file imports."""
    names = []
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    return names


def list_loaded_libraries(modules):
    program = f"import sys, {', '.join(f'rover_dqn.{m}' for m in modules)}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", program], text=True).split())


def get_package(module):
    return module.partition(".")[0]


DEPENDENCIES = {
    module: {name.removeprefix("rover_dqn.") for name in list_imports(path) if "rover_dqn." in name}
    & MODULE_PATHS.keys()
    for module, path in MODULE_PATHS.items()
}


def test_every_package_has_import_rules():
    assert set(map(get_package, MODULE_PATHS)) == {*IMPORT_RULES, "cli", "errors"}


@pytest.mark.parametrize("package", IMPORT_RULES)
def test_package_imports_only_what_its_rules_allow(package):
    allowed, forbidden_libraries = (set(names.split()) for names in IMPORT_RULES[package])
    allowed |= {package, "errors"}
    modules = [module for module in MODULE_PATHS if get_package(module) == package]
    violations = [
        (module, dependency)
        for module in modules
        for dependency in DEPENDENCIES[module]
        if not {dependency, get_package(dependency)} & allowed
    ]
    assert not violations
    if forbidden_libraries:
        named = {get_package(name) for m in modules for name in list_imports(MODULE_PATHS[m])}
        assert not (named | list_loaded_libraries(modules)) & forbidden_libraries


@pytest.mark.parametrize("depth", [1, 2, None], ids=["packages", "subpackages", "modules"])
def test_imports_have_no_cycle(depth):
    def truncate_name(module):
        return ".".join(module.split(".")[:depth])

    graph = {}
    for module, dependencies in DEPENDENCIES.items():
        for dependency in map(truncate_name, dependencies):
            if dependency != truncate_name(module):
                graph.setdefault(truncate_name(module), set()).add(dependency)
    assert list(TopologicalSorter(graph).static_order())


def test_deploy_node_imports_only_the_runtime():
    reachable, pending = set(), ["nodes.deploy"]
    while pending:
        reachable.add(module := pending.pop())
        pending += DEPENDENCIES[module] - reachable
    assert set(map(get_package, reachable)) <= {*_RUNTIME.split(), "nodes", "errors"}


@pytest.mark.parametrize(
    ("modules", "forbidden_libraries"),
    [
        ("cli", "torch rclpy cv2"),
        ("bringup.launch_description", "torch numba scipy"),
        ("learning.agent", "pydantic psutil cv2 safetensors onnx"),
        ("tasks.registry envs.gazebo.rover_env", "torch rclpy gz cv2"),
        ("nodes.env", "torch grpc numba"),
        ("nodes.deploy", "torch gz numba scipy"),
    ],
)
def test_entry_point_loads_only_what_it_needs(modules, forbidden_libraries):
    assert not list_loaded_libraries(modules.split()) & set(forbidden_libraries.split())


def test_tests_and_benchmarks_do_not_import_each_other():
    benchmark_paths = list(ROOT.glob("benchmarks/*.py"))
    benchmark_modules = {"benchmarks", *(path.stem for path in benchmark_paths)}
    for path in benchmark_paths:
        assert "tests" not in map(get_package, list_imports(path)), path
    for path in ROOT.glob("tests/**/*.py"):
        assert not benchmark_modules & set(map(get_package, list_imports(path))), path
