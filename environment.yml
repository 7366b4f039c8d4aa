# From this folder: conda env create -f environment.yml && conda activate labkit && labkit lab
# This gives the virtual GPU. For a real one, `labkit doctor` prints the packages to add.
name: labkit
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  # Through pip, because labkit needs a newer numba-cuda than conda-forge may have.
  - pip:
      - --editable .[cu13,dev]
