#!/usr/bin/env python3
"""Write config/prices.toml from the installed release of genai-prices.

python3 -m pip install --upgrade genai-prices
scripts/update_prices.py
"""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time
from decimal import Decimal
from importlib.metadata import distribution
from pathlib import Path

from genai_prices.data import providers
from genai_prices.types import (
    ClauseEquals,
    ClauseOr,
    ClauseStartsWith,
    ModelInfo,
    ModelPrice,
    StartDateConstraint,
    TieredPrices,
)

TABLE = Path(__file__).resolve().parent.parent / "config/prices.toml"

# The makers whose models coding agents run, each with the names that are worth a price.
MAKERS = {
    "anthropic": r"claude-(?!2|v1)",
    "openai": r"gpt-(4\.1|[5-9])|codex|o[34]",
    "google": r"gemini-[2-9]",
    "deepseek": r"deepseek",
    "minimax": r"minimax",
    "mistral": r"codestral|devstral",
    "moonshotai": r"kimi",
    "x-ai": r"grok",
    "zai": r"glm",
}
NOT_FOR_CODE = r"audio|embed|image|live|ocr|realtime|robotics|search|transcribe|tts|vision|voice"

# Our name for each rate, and the source's.
RATES = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cache_read": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
    "cache_write_1h": "cache_write_1h_mtok",
    "web_search": "web_searches_kcount",
}
TIER_KEYS = ("service_tier", "speed")

Rates = dict[str, Decimal]


@dataclass
class Price:
    rates: Rates
    max_prompt_tokens: int | None = None
    long_context: Rates | None = None
    tiers: dict[str, Price] = field(default_factory=dict)


def price_of(source: ModelPrice) -> Price:
    short: Rates = {}
    long: Rates = {}
    limits: set[int] = set()
    for name, key in RATES.items():
        rate = vars(source).get(key)
        if isinstance(rate, TieredPrices):
            short[name] = rate.base
            long[name] = rate.tiers[0].price
            limits.update(tier.start for tier in rate.tiers)
        elif rate is not None:
            short[name] = long[name] = rate
    if not limits:
        return Price(short)
    # With a second limit the rates for long prompts are left out, so that none is wrong.
    return Price(short, min(limits), long if len(limits) == 1 else None)


def price_on(model: ModelInfo, day: date, context: dict[str, str] | None = None) -> Price:
    return price_of(model.get_prices(datetime.combine(day, time(), UTC), context))


def start_of(constraint: object) -> date:
    return constraint.start_date if isinstance(constraint, StartDateConstraint) else date.min


def scaled(rates: Rates, by: Rates, over: Rates) -> Rates:
    return {name: rate * by[name] / over[name] for name, rate in rates.items() if name in by and over.get(name)}


def tier_on(model: ModelInfo, day: date, context: dict[str, str]) -> Price:
    """Before the source first lists a tier, it is taken to cost the same multiple of the standard rates."""
    variants = [variant for variant in model.price_variants or [] if variant.when == context]
    listed = min(start_of(variant.constraint) for variant in variants)
    if day >= listed:
        return price_on(model, day, context)
    tier = price_on(model, listed, context)
    standard_then = price_on(model, day).rates
    standard_when_listed = price_on(model, listed).rates
    tier.rates = scaled(tier.rates, standard_then, standard_when_listed)
    if tier.long_context:
        tier.long_context = scaled(tier.long_context, standard_then, standard_when_listed)
    return tier


def periods(model: ModelInfo) -> list[tuple[date, Price]]:
    """Each of a model's prices with its first day, the oldest first."""
    variants = [variant for variant in model.price_variants or [] if variant.when.keys() <= set(TIER_KEYS)]
    contexts = {name: variant.when for variant in variants for name in variant.when.values() if name != "default"}
    days = {date.min} | {start_of(variant.constraint) for variant in variants}
    if isinstance(model.prices, list):
        days |= {start_of(price.constraint) for price in model.prices}
    found: list[tuple[date, Price]] = []
    for day in sorted(days):
        price = price_on(model, day)
        price.tiers = {name: tier_on(model, day, context) for name, context in sorted(contexts.items())}
        if not found or found[-1][1] != price:
            found.append((day, price))
    return found


def names_in(clause: object) -> Iterator[str]:
    if isinstance(clause, ClauseOr):
        for part in clause.or_:
            yield from names_in(part)
    elif isinstance(clause, ClauseEquals):
        yield clause.equals
    elif isinstance(clause, ClauseStartsWith):
        yield clause.starts_with


def other_names(model: ModelInfo) -> list[str]:
    """hooktel itself reads past dates, dots and providers' prefixes, so those spellings are left out."""
    names = {name.lower().replace(".", "-") for name in names_in(model.match)}
    plain = {name for name in names if re.fullmatch(r"[a-z0-9-]*[a-z0-9]", name) and not re.search(r"-20\d\d", name)}
    own = model.id.lower().replace(".", "-").removesuffix("-latest")
    return sorted({name.removesuffix("-latest") for name in plain} - {own})


def is_wanted(model: ModelInfo, pattern: str) -> bool:
    name = model.id.lower()
    if not re.match(pattern, name) or re.search(NOT_FOR_CODE, name):
        return False
    constraints = [price.constraint for price in model.prices] if isinstance(model.prices, list) else []
    # hooktel has no prices that depend on the time of day.
    if not all(constraint is None or isinstance(constraint, StartDateConstraint) for constraint in constraints):
        return False
    return all({"input", "output"} <= price.rates.keys() for _, price in periods(model))


def members(price: Price) -> list[str]:
    found = [f"{name} = {float(round(rate, 6)):g}" for name, rate in price.rates.items()]
    if price.max_prompt_tokens is not None:
        found.append(f"max_prompt_tokens = {price.max_prompt_tokens}")
    if price.long_context:
        found.append(f"long_context = {inline(Price(price.long_context))}")
    return found


def inline(price: Price) -> str:
    return "{ " + ", ".join(members(price)) + " }"


def lines_of(model: ModelInfo) -> Iterator[str]:
    header = f"prices.{json.dumps(model.id.lower())}"
    names = other_names(model)
    for day, price in reversed(periods(model)):
        yield ""
        yield f"[{header}]"
        if names:
            yield f"aliases = {json.dumps(names)}"
        if day != date.min:
            yield f'since = "{day}"'
        yield from members(price)
        for name, tier in price.tiers.items():
            yield f"tiers.{name} = {inline(tier)}"
        header += ".earlier"
        names = []


def preface() -> list[str]:
    source = distribution("genai-prices")
    licence = source.read_text("licenses/LICENSE") or ""
    notice = next(line for line in licence.splitlines() if line.startswith("Copyright"))
    text = (
        f"Written by scripts/update_prices.py on {datetime.now(UTC).date()} from genai-prices {source.version}"
        f" (https://github.com/pydantic/genai-prices, MIT licence, {notice}). Do not edit it:"
        " docs/configuration.md explains the keys, and how to add or correct a price."
    )
    return textwrap.wrap(text, width=100, initial_indent="# ", subsequent_indent="# ")


def main() -> None:
    lines = preface()
    for provider in providers:
        if pattern := MAKERS.get(provider.id):
            for model in provider.models:
                if is_wanted(model, pattern):
                    lines.extend(lines_of(model))
    TABLE.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
