"""Summarising the inputs that would not fit a model's context. Whatever still does not is cut."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import replace

from shiftboss.core.states import ReasonCode
from shiftboss.llm.prompt import Prompt
from shiftboss.llm.question import Answer, Question
from shiftboss.llm.sizes import fit_context, likely_tokens
from shiftboss.runtime.interruptions import StepFailed
from shiftboss.runtime.work import Work
from shiftboss.store import summaries
from shiftboss.store.transition import Transition

Ask = Callable[[Work, str, Question], Answer]
MOST_PARTS = 32  # of one input; each takes a call
FEWEST_TOKENS = 64
CHARACTERS_PER_TOKEN = 5


def condensed(work: Work, question: Question, ask: Ask) -> Question:
    """A summary is bought once for the job, by the first step that needs it."""
    context = work.services.models.price(question.model).context_tokens
    if context is None or question.role == "summary":
        return question
    fitted = fit_context(question.prompt, question.max_tokens, context, question.tools)
    if fitted is None or (longest := fitted.longest_material) is None:
        return question
    known, found = work.read(summaries.read), dict[str, str]()
    for text in dict.fromkeys(each for each in question.prompt.inputs() if len(each) > longest):
        key = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]
        try:
            summary = known.get(key) or _summarise(work, question, ask, key, text, longest, context)
        except StepFailed as failure:
            if failure.reason.code != ReasonCode.BUDGET_EXCEEDED:
                raise
            break  # cutting is free
        found |= {text: summary} if summary else {}
    return replace(question, prompt=question.prompt.summarised(found))


def _summarise(
    work: Work, question: Question, ask: Ask, key: str, text: str, longest: int, context: int
) -> str:
    def prompt(piece: str, part: str, tokens: int) -> Prompt:
        values = {"request": work.request, "text": piece, "part": part, "words": tokens * 3 // 5}
        return Prompt("shiftboss", "summary", **values)

    around = likely_tokens(prompt("", "", 0).messages())
    room = max(FEWEST_TOKENS, context * 2 // 3 - around)
    count = min(
        MOST_PARTS, math.ceil((likely_tokens(prompt(text, "", 0).messages()) - around) / room)
    )
    size = math.ceil(len(text) / count)
    tokens = max(FEWEST_TOKENS, min(longest // CHARACTERS_PER_TOKEN // count, context // 4))
    pieces = []
    for n in range(count):
        own = prompt(text[n * size : (n + 1) * size], f"{n + 1} of {count}", tokens)
        asked = replace(
            question, role="summary", prompt=own, max_tokens=tokens, schema=None, tools=()
        )
        reply = ask(work, f"summary {key} {n} of {count}", asked)
        if not reply.text.strip():
            return ""
        pieces.append(reply.text.strip() + (" […]" if reply.cut_off else ""))
    summary = "\n\n".join(pieces)

    def keep(t: Transition) -> None:
        summaries.add(t.conn, t.job.id, key, summary)
        facts = {"model": question.model, "characters": len(text), "summary": summary}
        t.event("input_summarised", work.step.subtask_id, **facts)

    work.save(keep)
    return summary
