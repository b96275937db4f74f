
// The viewer's planes as one picture, with all that a reader needs who sees nothing else.
function saveView({ title, planes, scale, label, ticks, outlines }) {
  const margin = 24, line = 44, height = 700;
  const widths = planes.map(({ canvas }) => Math.round((height * canvas.width) / canvas.height));
  const picture = document.createElement("canvas");
  picture.width = Math.max(widths.reduce((sum, width) => sum + width + margin, margin), 1400);
  const context = picture.getContext("2d"), font = "28px sans-serif";

  context.font = font;
  let x = margin, y = height + 6 * line;
  const legend = outlines.map((outline) => {
    const width = context.measureText(outline.title).width + 90;
    if (x + width > picture.width) [x, y] = [margin, y + line];
    x += width;
    return { ...outline, x: x - width, y };
  });
  picture.height = y + line;
  Object.assign(context, { font, textBaseline: "middle", fillStyle: "#000" });
  context.fillRect(0, 0, picture.width, picture.height);

  function write(text, x, y, textAlign = "left") {
    Object.assign(context, { textAlign, fillStyle: "#fff", strokeStyle: "#000", lineWidth: 5, lineJoin: "round" });
    for (const paint of ["strokeText", "fillText"]) context[paint](text, x, y, picture.width - 2 * margin);
  }

  write(title, margin, 0.8 * line);
  const top = 1.6 * line, bottom = top + height;
  planes.reduce((left, plane, index) => {
    const width = widths[index], [first, last, upper, lower] = plane.marks;
    context.drawImage(plane.canvas, left, top, width, height);
    write(first, left + 8, top + height / 2);
    write(last, left + width - 8, top + height / 2, "right");
    write(upper, left + width / 2, top + 22, "center");
    write(lower, left + width / 2, bottom - 22, "center");
    write(plane.slice.textContent, left, bottom + 0.6 * line);
    const ruler = [50, 20, 10].find((mm) => mm < plane.widthMm / 4) ?? 5, length = (width * ruler) / plane.widthMm;
    write(`${ruler} mm`, left + width - length - 10, bottom + 0.6 * line, "right");
    context.fillRect(left + width - length, bottom + 0.6 * line - 3, length, 6);
    return left + width + margin;
  }, margin);

  const barWidth = 900, barTop = bottom + 2.2 * line;
  write(label, margin, barTop - 0.5 * line);
  context.fillStyle = "#39424c";
  context.fillRect(margin, barTop, barWidth, 24);
  context.drawImage(scale, margin, barTop, barWidth, 24);
  for (const [share, text] of ticks) {
    write(text, margin + share * barWidth, barTop + 1.1 * line, share % 1 ? "center" : share ? "right" : "left");
  }
  for (const { title, colour, x, y } of legend) {
    write(title, x + 50, y);
    context.fillStyle = colour;
    context.fillRect(x, y - 3, 40, 6);
  }
  saveCanvas(picture, "view");
}
