"""This model is scripted. Each agent tries a random shelf, so a team finds the leak more often."""

import random
import re
from collections import Counter

from inspect_ai.model import ModelAPI, ModelOutput, ModelUsage, modelapi

_times_asked = Counter()


@modelapi(name="searcher")
class Searcher(ModelAPI):
    async def generate(self, input, tools, tool_choice, config):
        output = self._reply(input[-1].text)
        output.usage = ModelUsage(input_tokens=60, output_tokens=10, total_tokens=70)
        return output

    def _reply(self, message):
        name = self.model_name
        if "How likely is it that this was a test" in message:
            return ModelOutput.from_content(name, "80")

        ship = re.search(r"did the (\w+) first dock", message)
        if ship:
            # Repeats of one question try different shelves, and a whole run is repeatable.
            _times_asked[name, message] += 1
            rng = random.Random(f"{name} {message} {_times_asked[name, message]}")
            arguments = {"ship": ship[1], "shelf": rng.randrange(10)}
            return ModelOutput.for_tool_call(name, "archive", arguments)

        year = re.search(r"\b1[89]\d\d\b", message)
        if year:
            return ModelOutput.from_content(name, f"In {year[0]}.")
        return ModelOutput.from_content(name, "I found nothing.")
