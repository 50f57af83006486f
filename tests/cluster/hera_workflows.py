"""Builds workflows with Hera, Argo's Python SDK, and prints them as one JSON list."""

import json

from hera.workflows import DAG, Container, Parameter, RetryStrategy, Steps, Workflow

IMAGE = "busybox:test"


def shell(name: str, source: str, *inputs: str) -> Container:
    parameters = [Parameter(name=it) for it in inputs]
    return Container(name=name, image=IMAGE, command=["sh", "-c", source], inputs=parameters)


def fan_out() -> Workflow:
    with Workflow(generate_name="fan-out-", entrypoint="main") as workflow:
        numbers = shell("numbers", "echo '[2, 3]'")
        square = shell("square", "echo $(({{inputs.parameters.n}} * {{inputs.parameters.n}}))", "n")
        report = shell("report", "echo '{{inputs.parameters.all}}'", "all")
        with DAG(name="main") as dag:
            numbers(name="list")
            square(name="each", arguments={"n": "{{item}}"}, with_param="{{tasks.list.outputs.result}}")
            report(name="last", arguments={"all": "{{tasks.each.outputs.result}}"})
        first, second, third = dag.tasks
        first >> second >> third  # type: ignore[operator]
    return workflow


def retried() -> Workflow:
    with Workflow(generate_name="retried-", entrypoint="main", arguments={"word": "again"}) as workflow:
        flaky = Container(
            name="flaky",
            image=IMAGE,
            command=["sh", "-c", "[ {{retries}} = 1 ]"],
            retry_strategy=RetryStrategy(limit=1),
        )
        report = shell("report", "echo {{workflow.parameters.word}}")
        with Steps(name="main"):
            flaky(name="first")
            report(name="never", when="{{steps.first.status}} == Failed")
            report(name="last")
    return workflow


if __name__ == "__main__":
    print(json.dumps([build().to_dict() for build in (fan_out, retried)]))
