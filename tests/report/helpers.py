import html
import re

import numpy as np
import pandas as pd


def simulate_clinic(row_count=600):
    """Return a trial in which the drug shrinks tumours, and its label sorts before the placebo's."""
    rng = np.random.default_rng(0)
    age, arm = rng.uniform(30, 80, row_count), rng.choice(["drug", "placebo"], row_count)
    size = 20 + 0.3 * age - 8 * (arm == "drug") + rng.uniform(-5, 5, row_count)
    pain = 0.5 * size + rng.uniform(-4, 4, row_count)
    return pd.DataFrame(
        {"age": age, "treatment": arm, "tumour size": size, "pain": pain, "height": rng.normal(170, 9, row_count)}
    ).round(2)


def simulate_survival(row_count=400):
    """Return a trial in which an offer halves the hazard of leaving, and the event has no conventional label."""
    rng = np.random.default_rng(0)
    arm = rng.choice(["control", "offer"], row_count)
    spell = rng.exponential(np.where(arm == "offer", 20, 10))
    ending = np.where(spell < 24, "left", "stayed")
    return pd.DataFrame({"arm": arm, "spell": spell.clip(max=24).round(1), "ending": ending})


def search_column(page, name):
    page.fill("#search", name)
    page.press("#search", "Enter")


def select_pair(page, first, second):
    """Select in one step of the page's event loop, so that a new graph cannot arrive in between."""
    page.wait_for_selector("#search")
    page.evaluate(
        """(names) => ["search", "other-column"].forEach((id, index) =>
          Object.assign(document.getElementById(id), { value: names[index] }).dispatchEvent(new Event("change")))""",
        [first, second],
    )


def read_report_text(output_directory, element_id=None):
    """Return the visible text of a saved report, or of one element of it."""
    page = (output_directory / "report.html").read_text("utf-8")
    page = re.search(rf'<(\w+) id="{element_id}".*?</\1>', page, re.DOTALL)[0] if element_id else page
    return " ".join(html.unescape(re.sub(r"<(script|style).*?</\1>|<[^>]*>", "", page, flags=re.DOTALL)).split())


def download_file(page, selector):
    with page.expect_download() as download:
        page.click(selector)
    return download.value.path()
