from pathlib import Path

from setuptools import find_packages, setup

setup(
    name="tfhydro",
    version="0.2.0",
    description="The equation of state of warm dense hydrogen from a variational free energy",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=3.11",
    packages=[*find_packages(include=["tfhydro*"]), "tfhydro.weights"],
    package_dir={"tfhydro.weights": "weights"},
    package_data={
        "tfhydro": ["py.typed"],
        "tfhydro.analysis": ["data/*.csv", "data/*.npz"],
        "tfhydro.weights": ["*.pkl", "*.csv", "learned/*", "eos/*"],
    },
    install_requires=[
        "tensorflow>=2.22,<2.23",
        "tensorflow-probability>=0.25,<0.26",
        # TensorFlow Probability imports these two without declaring them.
        "tf-keras>=2.22,<2.23",
        "setuptools",
        "numpy>=2",
        "scipy>=1.15",
        "pyscf",
        "ase",
        "filelock",
        "matplotlib",
        "platformdirs",
        "psutil",
        "pyyaml",
        "rich",
        "threadpoolctl",
    ],
    extras_require={
        "gpu": ["tensorflow[and-cuda]>=2.22,<2.23"],
        "tensorboard": ["tensorboard"],
        "table": ["CoolProp"],
        "test": ["pytest", "pytest-xdist>=3.8", "hypothesis", "tensorboard", "CoolProp"],
        "lint": ["ruff", "mypy", "types-PyYAML"],
    },
    entry_points={"console_scripts": ["tfhydro = tfhydro.cli.main:main"]},
)
