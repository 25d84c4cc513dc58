name: gpudoctor
description: Proves that the runner's CUDA toolchain, or a project's build, gives code that runs right
branding:
  icon: activity
  color: green

inputs:
  path:
    description: A project, a build folder or a compile_commands.json. With none, only the toolchain is checked.
    default: ""
  options:
    description: Options of `gpudoctor check`, quoted as in a shell, such as --assume gpu=8.6 --fix
    default: ""
  build-arguments:
    description: Arguments for the project's cmake, meson setup, make or setup.py, quoted as in a shell
    default: ""
  extras:
    description: Extras to install, such as cuda13 for GPU tests, toolkit on a runner with no nvcc, or repair for a lock
    default: ""
  python:
    description: The Python, 3.10 or later, to install gpudoctor with
    default: python3

# The inputs reach the scripts as variables, so that no shell runs any part of them.
runs:
  using: composite
  steps:
    - name: Install gpudoctor
      shell: bash
      env:
        EXTRAS: ${{ inputs.extras }}
        PYTHON: ${{ inputs.python }}
      run: |
        home="$RUNNER_TEMP/gpudoctor"
        if ! "$PYTHON" -m venv "$home/venv"; then
          echo "::error title=gpudoctor::It needs Python 3.10 or later with venv; run actions/setup-python first"
          exit 2
        fi
        "$home/venv/bin/python" -m pip install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH${EXTRAS:+[$EXTRAS]}"
        # Later steps get gpudoctor and its CMake package, and keep their own python.
        mkdir -p "$home/bin"
        ln -sfn "$home/venv/bin/gpudoctor" "$home/bin/gpudoctor"
        ln -sfn "$home/venv/share" "$home/share"
        echo "$home/bin" >> "$GITHUB_PATH"

    - name: Check
      shell: bash
      env:
        GPUDOCTOR_PATH: ${{ inputs.path }}
        GPUDOCTOR_EXTRAS: ${{ inputs.extras }}
        GPUDOCTOR_OPTIONS: ${{ inputs.options }}
        GPUDOCTOR_BUILD_ARGUMENTS: ${{ inputs.build-arguments }}
      run: |
        # xargs honours quotes, and expands nothing.
        words() { xargs --no-run-if-empty printf '%s\0' <<< "$1" > "$RUNNER_TEMP/gpudoctor/words"; }
        words "$GPUDOCTOR_OPTIONS"
        mapfile -d '' options < "$RUNNER_TEMP/gpudoctor/words"
        words "$GPUDOCTOR_BUILD_ARGUMENTS"
        mapfile -d '' arguments < "$RUNNER_TEMP/gpudoctor/words"
        # The lock is the project's own word on its toolchain, and a runner starts with none of its packages.
        if [[ -f ${GPUDOCTOR_PATH:-.}/gpudoctor.lock && ,$GPUDOCTOR_EXTRAS, == *,repair,* ]]; then
          gpudoctor repair --yes --format github "${options[@]}" "${GPUDOCTOR_PATH:-.}" -- "${arguments[@]}"
        fi
        gpudoctor check --format github "${options[@]}" ${GPUDOCTOR_PATH:+"$GPUDOCTOR_PATH"} -- "${arguments[@]}"
