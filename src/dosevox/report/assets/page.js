"use strict";

// Sorts a table by the column whose heading is clicked. Unknown values stay last either way.
(() => {
  const collator = new Intl.Collator("en", { numeric: true });
  const unknown = (cell) => cell.textContent === "–" || cell.textContent === "";
  const value = (cell) =>
    Number.parseFloat((cell.dataset.value ?? cell.textContent).replace("inf", "Infinity"));

  function compare(a, b) {
    const difference = value(a) - value(b);
    return difference || collator.compare(a.textContent, b.textContent);
  }

  function sort(heading) {
    const body = heading.closest("table").tBodies[0];
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const cells = [...body.rows].map((row) => row.cells[heading.cellIndex]);
    cells.sort((a, b) => unknown(a) - unknown(b) || sign * compare(a, b));
    body.append(...cells.map((cell) => cell.parentNode));
  }

  for (const heading of document.querySelectorAll("figure.table th")) {
    heading.tabIndex = 0;
    heading.addEventListener("click", () => sort(heading));
    heading.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      sort(heading);
    });
  }
})();

// Folded parts open when a link leads to them, and for printing.
(() => {
  function unfold(hash) {
    const section = document.getElementById(decodeURIComponent(hash.slice(1)));
    if (section) section.querySelector("details").open = true;
  }

  for (const link of document.querySelectorAll("nav a")) link.addEventListener("click", () => unfold(link.hash));
  addEventListener("hashchange", () => unfold(location.hash));
  unfold(location.hash);

  const folded = new Set();
  addEventListener("beforeprint", () => {
    for (const part of document.querySelectorAll("details:not([open])")) folded.add(part), (part.open = true);
  });
  addEventListener("afterprint", () => {
    for (const part of folded) part.open = false;
    folded.clear();
  });
})();
