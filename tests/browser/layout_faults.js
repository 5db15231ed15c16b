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

  // Each word of the page's text, with the box of each line that it lies on.
  function* words(within) {
    const texts = document.createTreeWalker(within, NodeFilter.SHOW_TEXT);
    while (texts.nextNode()) {
      const text = texts.currentNode;
      if (text.parentElement.closest("svg, .ticks")) continue;
      for (const found of text.data.matchAll(/\S+/g)) {
        const range = new Range();
        range.setStart(text, found.index);
        range.setEnd(text, found.index + found[0].length);
        yield { word: found[0], parent: text.parentElement, pieces: [...range.getClientRects()] };
      }
    }
  }

  for (const { word, parent, pieces } of words(document.querySelector("main"))) {
    if (pieces.every((piece) => piece.top < pieces[0].top + 5)) continue;
    const line = parent.closest("figure, p, ul, pre, h1, h2, h3");
    const length = pieces.reduce((sum, piece) => sum + piece.width, 0);
    // The margin allows for padding, and for a bullet.
    if (length < line.clientWidth - 30) faults.push(`"${word}" breaks in the middle`);
  }

  for (const frame of all(".frame")) {
    const title = name(frame.querySelector("tr"));
    checkOverlaps(all(".ticks span", frame));
    checkDistinct(all("th", frame));
    checkDistinct(all("tbody td:first-child", frame));
    if (frame.scrollWidth > frame.clientWidth + 1 || frame.scrollHeight > frame.clientHeight + 1) {
      const hint = frame.parentElement.querySelector(".hint");
      if (!hint?.checkVisibility()) faults.push(`the table ${title} is cut`);
      if (getComputedStyle(frame).overflowX !== "auto") faults.push(`a part of the table ${title} is out of reach`);
    }
    const isStacked = !frame.querySelector("thead").checkVisibility();
    for (const cell of all(isStacked ? "tbody td:not(.range)" : "th, td:not(.range)", frame)) {
      if (!box(cell).width) faults.push(`${name(cell)} is hidden`);
      else if (cell.scrollWidth > cell.clientWidth + 1) faults.push(`${name(cell)} overlaps the next cell`);
      if (isStacked && getComputedStyle(cell, "::before").display === "none") faults.push(`${name(cell)} has no header`);
    }
    for (const row of all("tr", frame)) {
      const cells = all("th, td:not(.range)", row).map((cell) => [...words(cell)].flatMap((each) => each.pieces));
      const isJoined = (a, b) => overlap({ ...a.toJSON(), right: a.right + 8 }, b);
      if (cells.slice(1).some((next, place) => cells[place].some((a) => next.some((b) => isJoined(a, b)))))
        faults.push(`the cells of ${name(row)} run together`);
    }
  }

  for (const frame of all(".large")) {
    if (getComputedStyle(frame).overflowX !== "auto") continue;
    frame.scrollTo(frame.scrollWidth, frame.scrollHeight);
    const row = all("tbody td:first-child", frame).pop(), column = all("th", frame).pop();
    if (box(row).left < box(frame).left - 1 || box(column).top < box(frame).top - 1)
      faults.push("a scrolled matrix has its headers out of reach");
    frame.scrollTo(0, 0);
  }
  return faults;
}
