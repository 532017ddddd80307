// The server writes dates in UTC, since it knows nobody's time zone. This shows them in the reader's.

/** @param {ParentNode} root */
export function showLocalDates(root) {
  for (const time of root.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    const isThisYear = date.getFullYear() === new Date().getFullYear();
    const hasSeconds = "seconds" in time.dataset;
    /** @type {Intl.DateTimeFormatOptions} */
    const clock = {
      hour: "2-digit",
      minute: "2-digit",
      second: hasSeconds ? "2-digit" : undefined,
      hourCycle: "h23",
    };
    time.title = date.toLocaleString();
    time.textContent = date.toLocaleString([], {
      month: "short",
      day: "numeric",
      year: isThisYear ? undefined : "numeric",
      ...((isThisYear || hasSeconds) && clock),
    });
  }
}
