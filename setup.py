from setuptools import find_packages, setup

# pyproject.toml cannot both find packages and name one that lives elsewhere.
setup(
    packages=[*find_packages(include=["metadn_plugin*"]), "metadn_options"],
    package_dir={"metadn_options": "options"},
)
