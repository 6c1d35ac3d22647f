#!/usr/bin/env posse
// A comment may come first.
export /* or between */ const meta = {
  name: "review",
  description: `Finds, then verifies`,
  phases: ["Find", { title: "Verify", detail: "é" }],
};
return await pipeline(args, (item) => agent(`Look at ${item}`));
