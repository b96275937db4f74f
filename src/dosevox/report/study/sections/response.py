"""The dose-response of the sources or, without any, of the main region."""

from dosevox.io.summary import SOURCES, Summary
from dosevox.report.blocks import Block, Note, Text
from dosevox.report.study.sections.prediction import in_words
from dosevox.report.study.words.terms import MAIN_METHOD

_DOUBT = "The band and the limits include the doubt about where the sources lie."
_PROXY = (
    "This region is where dose goes with the outcome, which may be wider than where it acts. Its "
    "curve describes these plans, and its doses are no constraints for new ones."
)


def dose_response_blocks(summary: Summary) -> list[Block]:
    for name in (SOURCES, MAIN_METHOD):
        if name in summary["models"] and (stored := summary["models"][name].get("dose_response")):
            from dosevox.report.models.response import stored_response_blocks

            blocks = stored_response_blocks([in_words(stored, summary)], f"{name}_")
            return [Text(_DOUBT) if name == SOURCES else Note(_PROXY, warning=True), *blocks]
    return []
