from glob import glob

from setuptools import find_packages, setup

# On a Jetson, OpenCV comes from the system, where pip cannot see it and a wheel would shadow it.
OPENCV = "opencv-python-headless>=4.5; 'tegra' not in platform_release"

setup(
    name="memory_nav",
    version="0.1.0",
    description="Camera-only TurtleBot navigation on a DNC neural map",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=["memory_nav", "memory_nav.*"]),
    package_data={
        "memory_nav": [
            "assets/*.safetensors",
            "assets/papers.yaml",
            "assets/shaders/*.*",
            "assets/report/*.*",
            "assets/config/*.*",
            "assets/config/*/*.*",
            "assets/worlds/*.sdf",
            "assets/worlds/*/*.*",
        ]
    },
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/memory_nav"]),
        ("share/memory_nav", ["package.xml"]),
        ("share/memory_nav/launch", glob("launch/*.launch.py")),
        ("share/memory_nav/config", glob("config/*.*")),
        ("share/memory_nav/config/robots", glob("config/robots/*.yaml")),
        ("share/memory_nav/config/tasks", glob("config/tasks/*.yaml")),
    ],
    install_requires=[
        "torch>=2.5",
        "numpy>=1.21",
        "numba>=0.56",
        "scipy>=1.8",
        "transforms3d",
        "Pillow>=9.4",
        "safetensors>=0.4",
        "PyYAML",
        "pydantic>=2.14",
        "tqdm",
        "rosbags>=0.11",
        "zstandard",
        "lz4",
        "Jinja2",
        "moderngl",
        "huggingface_hub",
        "onnx; python_version < '3.15'",
        "onnxruntime; python_version < '3.15'",
        OPENCV,
    ],
    extras_require={
        "ros": ["ros-jazzy-rclpy[fastrtps]", "ros-jazzy-common-interfaces"],
        "gazebo": ["trimesh>=4", "pycollada"],
        "train": ["trimesh>=4.6", "fast-simplification", "matplotlib", "gymnasium>=1.1", "tensorboard"],
        "export": ["onnx"],
        "test": [
            "pytest",
            "pytest-xdist",
            "matplotlib",
            "gymnasium>=1.1",
            "tensorboard",
            "minigrid",
            "trimesh>=4.6",
            "fast-simplification",
            "pycollada",
        ],
        "lint": ["ruff", "mypy", "import-linter", "types-PyYAML", "coverage"],
    },
    entry_points={"console_scripts": ["memory_nav = memory_nav.cli.main:main"]},
    zip_safe=False,
)
