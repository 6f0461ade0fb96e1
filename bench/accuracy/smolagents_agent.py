"""smolagents' CodeAgent, inside a kernel: its own interpreter confines nothing."""

import importlib
import json
from collections.abc import Callable
from typing import Any

smolagents: Any = importlib.import_module("smolagents")
httpx: Any = importlib.import_module("httpx2")


def as_tool(facts: dict[str, Any]) -> Any:
    """One of the kernel's functions, with all that our own agent is told of it."""
    function = globals()[facts["name"]]
    members = {
        **facts,
        "skip_forward_signature_validation": True,
        "forward": lambda _, *args, **kwargs: function(*args, **kwargs),
    }
    return type("HostTool", (smolagents.Tool,), members)()


def solve(job: dict[str, Any], post: Callable[[str], dict[str, Any]]) -> dict[str, Any]:
    """A kernel has no network, so `post` carries each request to the model, as it was written."""

    def relay(request: Any) -> Any:
        response = post(request.content.decode())
        return httpx.Response(response["status"], json=json.loads(response["body"]))

    client = httpx.Client(transport=httpx.MockTransport(relay))
    model = smolagents.OpenAIModel("model", api_key="none", client_kwargs={"http_client": client})
    agent = smolagents.CodeAgent(
        tools=[as_tool(facts) for facts in job["tools"]],
        model=model,
        max_steps=job["maxSteps"],
        # By default it may neither import pandas nor open a file.
        additional_authorized_imports=["*"],
        executor_kwargs={"additional_functions": {"open": open}},
        verbosity_level=-1,
    )
    answer = agent.run(job["task"])

    transcript = []
    for step in agent.memory.steps[1:]:
        transcript += [str(step.model_output), f"Output: {step.error or step.observations}"]
    # It wraps text in a class of its own.
    return {"answer": str(answer) if isinstance(answer, str) else answer, "transcript": transcript}
