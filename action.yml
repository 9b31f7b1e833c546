name: lostreply
description: Grade an agent under faults, or check that a server is safe to retry, and write the summary.
branding:
  icon: zap-off
  color: orange

inputs:
  command:
    description: "`run` grades an agent, and `check` finds out whether a server is safe to retry."
    default: run
  scenarios:
    description: Files, folders, bundled ids or suites, split as a shell would split them. For `check`, one.
    default: ""
  agent:
    description: The agent's command, as for `lostreply run --agent`.
    default: ""
  trials:
    description: Runs of each scenario.
    default: "1"
  arguments:
    description: More arguments for the command, such as `--jobs 4`, or `-- SERVER` for `check`.
    default: ""
  out:
    description: The campaign's folder.
    default: lostreply-runs
  extras:
    description: Extras of lostreply to install, with commas between them.
    default: ""
  fail-on:
    description: "`inconclusive` fails the step unless every trial passed. Or `fail`, or `never`."
    default: inconclusive
  min-pass:
    description: The share of trials that must pass, such as `0.9`, in place of all of them.
    default: ""
  base:
    description: An earlier campaign's folder. The outcome is then that of comparing with it.
    default: ""
  compare-fail-on:
    description: "With `base`: `regression`, or `drop` for any fall in passes or new kind of finding."
    default: regression

outputs:
  outcome:
    description: "`pass`, `fail` or `inconclusive`."
    value: ${{ steps.run.outputs.outcome }}
  html:
    description: The path of the HTML report.
    value: ${{ steps.run.outputs.html }}
  junit:
    description: The path of the JUnit file.
    value: ${{ steps.run.outputs.junit }}

runs:
  using: composite
  steps:
    # A virtual environment of its own leaves the agent's packages as they are.
    - name: Install lostreply
      shell: bash
      env:
        EXTRAS: ${{ inputs.extras }}
      run: |
        python -m venv "$RUNNER_TEMP/lostreply"
        bin="$RUNNER_TEMP/lostreply/bin"
        [ -d "$bin" ] || bin="$RUNNER_TEMP/lostreply/Scripts"
        "$bin/python" -m pip install --quiet "$GITHUB_ACTION_PATH${EXTRAS:+[$EXTRAS]}"
        echo "LOSTREPLY_ACTION_PYTHON=$bin/python" >> "$GITHUB_ENV"
    # Inputs travel in the environment, so that none is ever read as shell code.
    - name: Run the scenarios
      id: run
      shell: bash
      env:
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_SCENARIOS: ${{ inputs.scenarios }}
        INPUT_AGENT: ${{ inputs.agent }}
        INPUT_TRIALS: ${{ inputs.trials }}
        INPUT_ARGUMENTS: ${{ inputs.arguments }}
        INPUT_OUT: ${{ inputs.out }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_MIN_PASS: ${{ inputs.min-pass }}
        INPUT_BASE: ${{ inputs.base }}
        INPUT_COMPARE_FAIL_ON: ${{ inputs.compare-fail-on }}
      run: |
        "$LOSTREPLY_ACTION_PYTHON" -P -m lostreply.cli.github_action
