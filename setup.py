from glob import glob

from setuptools import find_packages, setup

setup(
    name="rover_dqn",
    version="0.10.0",
    description="Train a camera rover with DQN in Gazebo, and drive it with the frozen policy",
    license="Apache-2.0",
    python_requires=">=3.11",
    packages=find_packages(include=["rover_dqn*"]),
    package_data={
        "rover_dqn.utils": ["loopback.xml"],
        "rover_dqn": ["worlds/*.*", "worlds/*/*.*", "unity_envs/*.yaml"],
        "rover_dqn.perception": ["range_estimator.onnx"],
        "rover_dqn.policy": ["shipped.onnx"],
        "rover_dqn.evaluation": ["*.html"],
        "rover_dqn.training": ["report.html"],
    },
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/rover_dqn"]),
        ("share/rover_dqn", ["package.xml"]),
        ("share/rover_dqn/launch", glob("launch/*.py")),
        ("share/rover_dqn/config", glob("config/*")),
        ("share/rover_dqn/worlds", glob("worlds/*.*")),
        ("share/rover_dqn/worlds/rover", glob("worlds/rover/*")),
    ],
    install_requires=[
        "gymnasium>=1.1",
        "numba",
        "numpy>=1.26",
        "onnxruntime>=1.18",
        "opencv-python-headless>=4.6",
        "pydantic>=2.7",
        "pyyaml>=6",
        "rosbags>=0.11",
        "xacro>=2.0",
    ],
    extras_require={
        "train": [
            "fast-simplification>=0.1.9",
            "jinja2",
            "mapbox-earcut",
            "matplotlib",
            "mlagents-envs>=0.28",
            "onnx",
            "pillow",
            "protobuf>=6.33.6",  # TensorBoard 2.22 admits older ones, and fails to import on them.
            "pycollada",
            "safetensors",
            "scipy",
            "tensorboard",
            "torch>=2.11",
            "tqdm",
            "trimesh>=5",
        ],
        "estimator": ["embreex", "rover_dqn[train]", "timm>=1.0"],
        "ray": ["cloudpickle", "ray>=2.52"],
    },
    entry_points={
        "console_scripts": [
            "rover-dqn = rover_dqn.cli:main",
            "deploy = rover_dqn.nodes.deploy:main",
            "describe_job = rover_dqn.bringup.launch_description:main",
            "env_node = rover_dqn.nodes.env:main",
            "scan_node = rover_dqn.nodes.scan_node:main",
            "sim_node = rover_dqn.nodes.sim:main",
            "trainer_node = rover_dqn.nodes.trainer:main",
        ],
    },
)
