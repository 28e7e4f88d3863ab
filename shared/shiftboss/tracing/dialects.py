"""The attributes that each back end reads, beside those of the GenAI conventions."""

import json

from shiftboss.tracing.spans import Attributes, Span


def langsmith(span: Span) -> Attributes:
    """It shows only the attributes that it knows, and metadata."""
    return _ours(span, "langsmith.metadata.") | {
        "langsmith.span.kind": {"model": "llm", "tool": "tool"}.get(span.kind, "chain"),
        "gen_ai.system": span.attributes.get("gen_ai.provider.name"),
        "gen_ai.usage.total_tokens": _total_tokens(span),
        "input.value": span.input,
        "output.value": span.output,
    }


def langfuse(span: Span) -> Attributes:
    cost = span.attributes.get("shiftboss.cost_usd")
    kinds = {"model": "generation", "tool": "tool", "agent": "agent"}
    return _ours(span, "langfuse.observation.metadata.") | {
        "langfuse.observation.type": kinds.get(span.kind, "span"),
        "langfuse.observation.cost_details": None if cost is None else json.dumps({"total": cost}),
        "langfuse.observation.input": span.input,
        "langfuse.observation.output": span.output,
    }


def phoenix(span: Span) -> Attributes:
    """The OpenInference conventions."""
    given, kinds = span.attributes.get, {"model": "LLM", "tool": "TOOL", "agent": "AGENT"}
    return {
        "openinference.span.kind": kinds.get(span.kind, "CHAIN"),
        "llm.provider": given("gen_ai.provider.name"),
        "llm.model_name": given("gen_ai.response.model") or given("gen_ai.request.model"),
        "llm.token_count.prompt": given("gen_ai.usage.input_tokens"),
        "llm.token_count.completion": given("gen_ai.usage.output_tokens"),
        "llm.token_count.total": _total_tokens(span),
        "llm.cost.total": given("shiftboss.cost_usd"),
        "tool.name": given("gen_ai.tool.name"),
        "input.value": span.input,
        "output.value": span.output,
    }


def _ours(span: Span, prefix: str) -> Attributes:
    """Our own attributes under another prefix, with flat names and without the texts."""
    return {
        prefix + name.removeprefix("shiftboss.").replace(".", "_"): value
        for name, value in span.attributes.items()
        if name.startswith("shiftboss.") and not name.endswith((".task", ".answer"))
    }


def _total_tokens(span: Span) -> int | None:
    counts = [span.attributes.get(f"gen_ai.usage.{way}_tokens") for way in ("input", "output")]
    return None if None in counts else sum(filter(None, counts))
