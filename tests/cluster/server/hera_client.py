"""Uses the server that ARGO_SERVER names through Hera, Argo's Python SDK."""

import os
import time
from collections.abc import Callable
from typing import Any

from hera.exceptions import AlreadyExists, BadRequest, NotFound
from hera.shared import global_config
from hera.workflows import CronWorkflow, Suspend, Workflow, WorkflowsService, WorkflowTemplate

global_config.host = f"http://{os.environ['ARGO_SERVER']}"
global_config.token = os.environ["ARGO_TOKEN"].removeprefix("Bearer ")
global_config.namespace = os.environ["ARGO_NAMESPACE"]
# Nearly every field of an answer is optional, and a missing one should fail the test.
service: Any = WorkflowsService()


def pause(seconds: int) -> list[Any]:
    return [Suspend(name="main", duration=str(seconds))]


def fails(error: type[Exception], call: Callable[[], object]) -> None:
    try:
        call()
    except error:
        return
    raise AssertionError(f"there was no {error.__name__}")


def wait_until(holds: Callable[[], object]) -> None:
    while not holds():
        time.sleep(0.2)


def workflows() -> None:
    workflow: Any = Workflow(name="made", entrypoint="main", templates=pause(1))
    workflow.lint()
    workflow.create()
    fails(AlreadyExists, workflow.create)
    # Hera's `wait` returns at once unless the workflow has started.
    wait_until(lambda: service.get_workflow("made").status.phase not in (None, "Pending"))
    status = workflow.wait(poll_interval=1).status
    assert (status.phase, status.nodes["made"].type) == ("Succeeded", "Suspend"), status
    assert [it.metadata.name for it in service.list_workflows().items] == ["made"]
    fails(BadRequest, Workflow(name="broken", entrypoint="absent", templates=pause(0)).create)
    service.delete_workflow("made")
    fails(NotFound, lambda: service.get_workflow("absent"))


def templates() -> None:
    # The first update creates it.
    for seconds in (5, 0):
        template: Any = WorkflowTemplate(name="library", entrypoint="main", templates=pause(seconds))
        template.update()
        assert template.get().spec.templates[0].suspend.duration == str(seconds)
    assert template.create_as_workflow().metadata.name.startswith("library")
    assert len(service.list_workflow_templates().items) == 1
    service.delete_workflow_template("library")
    assert not service.list_workflow_templates().items


def schedules() -> None:
    for schedule in ("0 0 1 1 *", "0 0 2 1 *"):
        cron: Any = CronWorkflow(name="yearly", schedules=[schedule], entrypoint="main", templates=pause(0))
        cron.update()
        assert cron.get().spec.schedules == [schedule]
        # An update does not try again if the controller's first write gets in its way.
        wait_until(lambda: getattr(service.get_cron_workflow("yearly").status, "phase", None) == "Active")
    assert len(service.list_cron_workflows().items) == 1
    service.delete_cron_workflow("yearly")


if __name__ == "__main__":
    assert service.get_version().version.startswith("v")
    assert service.get_user_info().service_account_namespace == global_config.namespace
    service.get_info()
    workflows()
    templates()
    schedules()
