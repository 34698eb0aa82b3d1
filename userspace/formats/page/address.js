// Keeps what is being viewed in the address, behind the #, so that reload, Back and a shared link work.
/* exported Address */
"use strict";

class Address {
  // `zoom` is a path of frames from the root, and `leaf` one from the leaves. `from` and `to` are seconds.
  static DEFAULTS = {
    event: "",
    stacks: "",
    view: "callees",
    method: "",
    endpoint: "",
    thread: "",
    from: 0,
    to: 0,
    zoom: [],
    leaf: [],
    search: "",
    regex: false,
    plumbing: false,
    widths: false,
  };

  static read() {
    const given = new URLSearchParams(location.hash.slice(1));
    const parse = (text, usual) => {
      if (text === null) return usual;
      if (Array.isArray(usual)) return /^\d+(\.\d+)*$/.test(text) ? text.split(".").map(Number) : usual;
      if (typeof usual === "number") return Math.max(Number(text) || 0, 0);
      return typeof usual === "boolean" ? text === "true" : text;
    };
    const entries = Object.entries(Address.DEFAULTS).map(([key, usual]) => [key, parse(given.get(key), usual)]);
    return Object.fromEntries(entries);
  }

  static write(choices, isNewStep) {
    const text = (value) => (Array.isArray(value) ? value.join(".") : String(value));
    const unusual = Object.entries(choices).filter(([key, value]) => text(value) !== text(Address.DEFAULTS[key]));
    const query = String(new URLSearchParams(unusual.map(([key, value]) => [key, text(value)])));
    if (query !== location.hash.slice(1)) history[isNewStep ? "pushState" : "replaceState"](null, "", `#${query}`);
  }
}
