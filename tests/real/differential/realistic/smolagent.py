"""Runs a real smolagents agent that gets a screenshot after each step: smolagent.py URL MODEL SCREENSHOT...

It runs in an environment of its own, so it imports nothing from this project. It prints each step's error, as JSON.
"""

import json
import sys

from PIL import Image
from smolagents import ActionStep, CodeAgent, LogLevel, OpenAIModel, tool

url, model, *screenshots = sys.argv[1:]


@tool
def scroll(pixels: int) -> str:
    """Scrolls the page.

    Args:
        pixels: How far to scroll down.
    """
    return f"Scrolled by {pixels}."


def take_screenshot(step):
    step.observations_images = [Image.open(screenshots[(step.step_number - 1) % len(screenshots)])]


agent = CodeAgent(
    tools=[scroll],
    model=OpenAIModel(model, api_base=f"{url}/v1", api_key="unused", client_kwargs={"max_retries": 0}),
    step_callbacks=[take_screenshot],
    max_steps=len(screenshots) + 2,
    verbosity_level=LogLevel.OFF,
)
errors = []
for event in agent.run("Find the price on this page.", stream=True):
    if isinstance(event, ActionStep):
        errors.append(event.error and str(event.error))
        if len(errors) > len(screenshots):  # The model has now seen the last screenshot.
            print(json.dumps(errors), flush=True)
            break
