// Returns a sentence for each fault in the page's layout.
() => {
  const faults = [];
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];
  const box = (element) => element.getBoundingClientRect();
  const name = (element) => JSON.stringify(element.textContent.trim());

  // The boxes of neighbouring lines touch, so a few pixels of height do not count.
  const overlap = (a, b) =>
    Math.min(a.right, b.right) - Math.max(a.left, b.left) > 0 &&
    Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 3;
  const checkOverlaps = (labels) =>
    labels.forEach((label, place) => {
      for (const other of labels.slice(place + 1))
        if (overlap(box(label), box(other))) faults.push(`${name(label)} overlaps ${name(other)}`);
    });
  const checkDistinct = (labels) => {
    if (new Set(labels.map(name)).size < labels.length) faults.push(`labels repeat: ${labels.map(name)}`);
  };

  if (document.documentElement.scrollWidth > window.innerWidth) faults.push("the page scrolls sideways");

  for (const plot of all(".plot")) {
    checkOverlaps(all("text", plot));
    for (const label of all("text", plot))
      if (box(label).left < box(plot).left - 1 || box(label).right > box(plot).right + 1 || box(label).bottom > box(plot).bottom + 1)
        faults.push(`${name(label)} is cut off`);
    const [area, ...legend] = all(":scope > svg", plot);
    checkDistinct(legend);
    checkDistinct(all('text[text-anchor="end"]', area));
    checkDistinct(all('text[text-anchor="middle"]', area));
  }

  for (const frame of all(".scrolls")) {
    checkOverlaps(all(".ticks span", frame));
    checkDistinct(all("th", frame));
    checkDistinct(all("tbody td:first-child", frame));
    if (frame.scrollWidth > frame.clientWidth + 1 && getComputedStyle(frame).overflowX !== "auto")
      faults.push(`a part of the table ${name(frame.querySelector("th"))} is out of reach`);
    for (const cell of all("th, td:not(.range)", frame)) {
      if (!box(cell).width) faults.push(`${name(cell)} is hidden`);
      else if (cell.scrollWidth > cell.clientWidth + 1) faults.push(`${name(cell)} overlaps the next cell`);
    }
  }

  for (const frame of all(".matrix")) {
    frame.scrollTo(frame.scrollWidth, frame.scrollHeight);
    const row = all("tbody td:first-child", frame).pop(), column = all("th", frame).pop();
    if (box(row).left < box(frame).left - 1 || box(column).top < box(frame).top - 1)
      faults.push("a scrolled matrix has its headers out of reach");
  }
  return faults;
}
