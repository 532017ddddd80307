// The server writes dates in UTC, since it knows nobody's time zone. This shows them in the reader's.

/** @param {ParentNode} root */
export function showLocalDates(root) {
  for (const time of root.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    const isThisYear = date.getFullYear() === new Date().getFullYear();
    /** @type {Intl.DateTimeFormatOptions} */
    const detail = isThisYear
      ? { hour: "2-digit", minute: "2-digit", hourCycle: "h23" }
      : { year: "numeric" };
    time.title = date.toLocaleString();
    time.textContent = date.toLocaleString([], { month: "short", day: "numeric", ...detail });
  }
}
