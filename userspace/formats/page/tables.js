// Tables of methods: that of all, and those of one method's callers and callees. Names only ever become text.
/* global CATEGORIES */
/* exported MethodTable, element, swatch */
"use strict";

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function swatch(variable) {
  const made = Object.assign(element("span"), { className: "swatch" });
  made.style.background = `var(${variable})`;
  return made;
}

class MethodTable {
  static PAGE = 500;

  // `measures` gives the heading for `self`, `total` or both. `onChoose` gets a method's name.
  constructor(container, measures, onChoose) {
    Object.assign(this, { measures, onChoose, sortColumn: 0, isAscending: false, limit: MethodTable.PAGE });
    [this.headings, this.body, this.more] = [element("tr"), element("tbody"), element("button", "Show more")];
    container.append(element("table", element("thead", this.headings), this.body), this.more);
    this.more.addEventListener("click", () => {
      this.limit += MethodTable.PAGE;
      this.fill();
    });
  }

  show(model, rows) {
    Object.assign(this, { model, rows });
    this.fill();
  }

  // A narrow window drops the minor columns.
  columnsOf(measure, heading) {
    const model = this.model;
    const column = (title, side, format, isMinor) => {
      const key = (row) => row[measure][side];
      return { heading: title, key, show: (row) => model[format](key(row)), isMinor };
    };
    if (!model.isComparison)
      return [column(heading, 0, "formatWeight", true), column(`${heading} %`, 0, "formatShare")];
    const isLast = (row) => model.isNoiseOf(row, measure);
    const key = (row) => row[measure][0] - row[measure][1];
    const change = {
      heading: `${heading} change`,
      key,
      isLast,
      show: (row) => model.formatChange(row[measure], isLast(row)),
    };
    return [change, column("before", 1, "formatCompared", true), column("after", 0, "formatCompared", true)];
  }

  nameCell({ name, frame }) {
    if (!frame) return "[no caller]";
    const button = element("button", swatch(CATEGORIES[this.model.categories[frame]][0]), name);
    button.addEventListener("click", () => this.onChoose(name));
    return button;
  }

  headingCell({ heading, isMinor }, index) {
    const cell = Object.assign(element("th", element("button", heading)), { className: isMinor ? "minor" : "" });
    if (index === this.sortColumn) cell.setAttribute("aria-sort", this.isAscending ? "ascending" : "descending");
    cell.addEventListener("click", () => {
      this.isAscending = index === this.sortColumn ? !this.isAscending : heading === "Name";
      this.sortColumn = index;
      this.fill();
      this.headings.children[index].firstChild.focus();
    });
    return cell;
  }

  fill() {
    const columns = Object.entries(this.measures).flatMap(([measure, heading]) => this.columnsOf(measure, heading));
    columns.push({ heading: "Name", key: (row) => row.name, show: (row) => this.nameCell(row) });
    const { key, isLast = () => false } = columns[this.sortColumn];
    const compare = (a, b) => (a > b) - (a < b);
    const direction = this.isAscending ? 1 : -1;
    const rows = this.rows.filter((row) => row.total.some((weight) => weight > 0));
    rows.sort((a, b) => isLast(a) - isLast(b) || direction * compare(key(a), key(b)) || compare(a.name, b.name));
    const cell = (row, { show, isMinor }) =>
      Object.assign(element("td", show(row)), { className: isMinor ? "minor" : "" });
    this.headings.replaceChildren(...columns.map((column, index) => this.headingCell(column, index)));
    this.body.replaceChildren(
      ...rows.slice(0, this.limit).map((row) => element("tr", ...columns.map((column) => cell(row, column)))),
    );
    this.more.hidden = rows.length <= this.limit;
  }
}
