// Applies a model file's content as ntcp/models does. A browser test holds the two together.
(() => {
  const DIGITS = { minimumSignificantDigits: 3, maximumSignificantDigits: 3 };
  const sum = (values) => values.reduce((total, value) => total + value, 0);
  const dot = (a, b) => sum(a.map((value, i) => value * b[i]));
  const expit = (s) => 1 / (1 + Math.exp(-s));

  // The normal distribution function, by its power series.
  function normal(z) {
    if (Math.abs(z) > 8) return z > 0 ? 1 : 0;
    let total = 0;
    for (let term = z, k = 3; total + term !== total; k += 2) {
      total += term;
      term *= (z * z) / k;
    }
    return Math.max(0.5 + (total * Math.exp((-z * z) / 2)) / Math.sqrt(2 * Math.PI), 0);
  }

  function interpolate(x, xs, ys) {
    const next = xs.findIndex((place) => place >= x);
    if (next <= 0) return ys.at(next);
    const share = (x - xs[next - 1]) / (xs[next] - xs[next - 1]);
    return ys[next - 1] + share * (ys[next] - ys[next - 1]);
  }

  function curveTerms(name, x, knots) {
    if (!knots.length) return [[`log(${name})`, Math.log(x)]];
    const cube = (knot) => Math.max(x - knot, 0) ** 3;
    const [before, last] = knots.slice(-2);
    return knots.slice(0, -2).map((knot, i) => {
      const lever = (before - knot) / (last - before);
      const bend = cube(knot) - cube(before) * (1 + lever) + cube(last) * lever;
      return [name + "'".repeat(i + 1), bend / (last - knots[0]) ** 2];
    });
  }

  function termValues(model, given, centre) {
    const values = new Map();
    model.fields.forEach((field, i) => {
      field.terms.forEach((term, k) => {
        values.set(term, field.categories ? +(given[i] === k + 1) : given[i]);
      });
    });
    for (const [name, change] of Object.entries(model.transforms ?? {})) {
      for (const term of curveTerms(name, values.get(name), change.knots ?? [])) values.set(...term);
    }
    for (const [name, parts] of Object.entries(model.products ?? {})) {
      values.set(name, parts.reduce((product, part) => product * values.get(part), 1));
    }
    return model.slope_names.map((name) => {
      const change = model.terms[name]?.by_centre?.[centre] ?? { offset: 0, factor: 1 };
      return change.offset + change.factor * values.get(name);
    });
  }

  const hazardBy = (baseline, time) =>
    baseline.cumulative_hazard[baseline.time.findLastIndex((step) => step <= time)] ?? 0;

  function coxRisk(model, x, relative, horizon) {
    const rival = model.competing;
    if (!rival) return -Math.expm1(-hazardBy(model.baseline, horizon) * relative);
    const slopes = model.slope_names.map((name) => rival.estimates[name] ?? 0);
    const rivalRelative = Math.exp(dot(x, slopes) - rival.reference);
    const times = [...new Set([...model.baseline.time, ...rival.baseline.time])];
    let [risk, own, other] = [0, 0, 0];
    for (const time of times.filter((step) => step <= horizon).sort((a, b) => a - b)) {
      const ownNow = hazardBy(model.baseline, time) * relative;
      const otherNow = hazardBy(rival.baseline, time) * rivalRelative;
      const step = ownNow - own + otherNow - other;
      if (step > 0) risk -= (Math.exp(-own - other) * Math.expm1(-step) * (ownNow - own)) / step;
      [own, other] = [ownNow, otherNow];
    }
    return risk;
  }

  function coxLevel(levels, at) {
    const places = levels.map((level) => level.at ?? 0);
    const between = (part) => interpolate(at, places, levels.map(part));
    const early = places[0] > 0 ? Math.min(at / places[0], 1) : 1;
    const precision = between((level) => 1 / Math.max(level.variance, 1e-12)) * early;
    const centre = levels[0].centre.map((_, i) => between((level) => level.centre[i]));
    return { centre, variance: 1 / Math.max(precision, 0.01) };
  }

  // Each prediction: its title, its value at a shift of the linear predictor, and its level.
  function predictions(model, x, horizon) {
    const levels = model.uncertainty?.levels ?? [];
    const estimate = (name) => model.terms[name]?.estimate ?? 0;
    const s = estimate("intercept") + dot(x, model.slope_names.map(estimate));
    if (model.kind === "lkb") {
      const z = (x[0] / estimate("td50_gy") - 1) / estimate("m");
      return [{ title: "NTCP", at: (shift) => normal(z + shift), level: levels[0] }];
    }
    if (model.kind === "linear") {
      const title = `Expected ${model.outcome ?? "outcome"}`;
      return [{ title, at: (shift) => s + shift, level: levels[0], plain: true }];
    }
    if (model.kind === "ordinal") {
      return model.intercepts.map((intercept, i) => ({
        title: `Grade ${model.grades[i + 1]} or worse`,
        at: (shift) => expit(intercept + s + shift),
        level: levels[i],
      }));
    }
    if (model.kind === "cox") {
      const relative = (shift) => Math.exp(s - model.reference + shift);
      const centre = model.slope_names.map((name) => model.terms[name].mean ?? 0);
      const level = levels.length && coxLevel(levels, hazardBy(model.baseline, horizon));
      const at = (shift) => coxRisk(model, x, relative(shift), horizon);
      return [
        { title: `Risk by ${horizon}`, at, level },
        { title: "Relative hazard", at: relative, level: { centre, variance: 0 }, plain: true },
      ];
    }
    return [{ title: "NTCP", at: (shift) => expit(s + shift), level: levels[0] }];
  }

  function margins(model, x, level) {
    const { covariance, shrunk_by: shrunkBy } = model.uncertainty;
    const apart = x.map((value, i) => value - level.centre[i]);
    const variance = level.variance + dot(covariance.map((row) => dot(row, apart)), apart);
    const [half, shrunk] = [model.critical * Math.sqrt(Math.max(variance, 0)), dot(apart, shrunkBy)];
    return [Math.min(shrunk, 0) - half, Math.max(shrunk, 0) + half];
  }

  function element(parent, tag, text = "") {
    const child = parent.appendChild(document.createElement(tag));
    child.textContent = text;
    return child;
  }

  function control(parent, title, categories, value) {
    const input = element(element(parent, "label", title), categories ? "select" : "input");
    if (!categories) Object.assign(input, { type: "number", step: "any", value });
    for (const category of categories ?? []) element(input, "option", category);
    return input;
  }

  function refusal(model, given, horizon) {
    for (const [i, { label, plausible, range }] of model.fields.entries()) {
      if (!plausible) continue;
      const [least, most, tiny] = plausible;
      if (Number.isNaN(given[i])) return `Give a value of ${label}.`;
      if (given[i] < least || given[i] > most || (given[i] > 0 && given[i] < tiny)) {
        return `${label} is far outside the model's range of ${range.join(" to ")}. Check its unit.`;
      }
    }
    const isFollowed = model.kind !== "cox" || (horizon > 0 && horizon <= model.longest_time);
    return isFollowed ? "" : "Give a time within the model's follow-up.";
  }

  function show(result, model, given, centre, horizon) {
    result.replaceChildren();
    const x = termValues(model, given, centre);
    const undefinedTerm = x.every(Number.isFinite) ? "" : "A logarithm needs a value above 0.";
    const refused = refusal(model, given, horizon) || undefinedTerm;
    if (refused) return element(result, "p", refused);
    for (const { title, at, level, plain } of predictions(model, x, horizon)) {
      const values = [0, ...(model.uncertainty ? margins(model, x, level) : [])].map(at);
      const [value, ...limits] = values.map((v) =>
        plain ? v.toLocaleString("en", DIGITS) : `${(100 * v).toFixed(1)}%`,
      );
      const line = element(result, "p", `${title}: `);
      element(line, "strong", value);
      if (limits.length) line.append(` (95% interval ${limits.join(" to ")})`);
      line.dataset.values = JSON.stringify(values);
    }
    if (!model.uncertainty) element(result, "small", "This model's file gives no interval.");
    model.fields.forEach(({ label, range }, i) => {
      if (range && (given[i] < range[0] || given[i] > range[1])) {
        element(result, "small", `${label} is outside the model's range of ${range.join(" to ")}.`);
      }
    });
  }

  for (const box of document.querySelectorAll(".calculator")) {
    const model = JSON.parse(box.nextElementSibling.textContent);
    const [form, result] = box.children;
    const inputs = model.fields.map((f) => control(form, f.label, f.categories, f.value));
    const centres = [...model.centres, "another"];
    const centre = model.centres.length ? control(form, model.centre_column, centres) : {};
    const time = model.kind === "cox" ? control(form, `By ${model.time}`, null, model.horizon) : {};
    const update = () => {
      const given = inputs.map((input) => input.selectedIndex ?? input.valueAsNumber);
      show(result, model, given, centre.value, time.valueAsNumber);
    };
    form.addEventListener("input", update);
    update();
  }
})();
