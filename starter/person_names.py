"""Writes the given names and surnames that masking knows, from Faker's lists (MIT licence).

uv run --with faker==40.83.0 python -m starter.person_names
"""

import re
from importlib import import_module
from pathlib import Path
from textwrap import fill

from turnwatch_core.redaction import lexicon

OUTPUT_DIRECTORY = Path(lexicon.__file__).parent / "languages"
_LOCALES = (
    *("ar_AA", "ar_SA", "de_AT", "de_DE", "en_GB", "en_IE", "en_IN", "en_US", "es_CO", "es_ES"),
    *("es_MX", "fr_FR", "hi_IN", "it_IT", "ja_JP", "nl_BE", "nl_NL", "pt_BR", "pt_PT", "ru_RU"),
    *("zh_CN", "zh_TW"),
)
_ATTRIBUTES = {
    "given_names.txt": re.compile(r"first_(?:romanized_|kana_)?names(?:_female|_male)?"),
    "surnames.txt": re.compile(r"last_(?:romanized_|kana_)?names(?:_female|_male)?"),
}
_NAME = re.compile(rf"[{lexicon.LETTER}]{{2,}}|[{lexicon.UNSPACED}]+")


def collect_names(attribute_pattern: re.Pattern[str]) -> set[str]:
    names: set[str] = set()
    for locale in _LOCALES:
        provider = import_module(f"faker.providers.person.{locale}").Provider
        for attribute in filter(attribute_pattern.fullmatch, dir(provider)):
            names.update(map(lexicon.fold_text, getattr(provider, attribute)))
    return set(filter(_NAME.fullmatch, names))


def main() -> None:
    for file_name, attribute_pattern in _ATTRIBUTES.items():
        text = fill(" ".join(sorted(collect_names(attribute_pattern))), width=100)
        (OUTPUT_DIRECTORY / file_name).write_text(f"{text}\n", "utf-8")


if __name__ == "__main__":
    main()
