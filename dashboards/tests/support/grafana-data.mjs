// Grafana's own data library, with the little that it expects of a browser and of Grafana's start-up.

import { createRequire } from "node:module";
import { JSDOM } from "jsdom";

const { window } = new JSDOM("", { url: "http://localhost/" });
globalThis.window = window;
globalThis.document = window.document;
globalThis.navigator ??= window.navigator;

const require = createRequire(import.meta.url);
export const data = require("@grafana/data");
const { map } = createRequire(require.resolve("@grafana/data"))("rxjs");

/** This transformation is in Grafana's application, and not in the library. It makes a column of each label. */
const extractFields = {
  id: "extractFields",
  name: "Extract fields",
  operator: ({ source }) =>
    map((frames) =>
      frames.map((frame) => {
        const objects = frame.fields.find((field) => field.name === source).values;
        const names = new Set(objects.flatMap(Object.keys));
        const column = (name) => ({ name, type: data.FieldType.string, config: {}, values: objects.map((it) => it[name]) });
        return { ...frame, fields: [...frame.fields, ...[...names].map(column)] };
      }),
    ),
};

data.standardTransformersRegistry.setInit(() => {
  const transformers = new Set([...Object.values(data.standardTransformers), extractFields]);
  return [...transformers].map((transformation) => ({ id: transformation.id, name: transformation.name, transformation }));
});

data.standardFieldConfigEditorRegistry.setInit(() => {
  const properties = ["displayName", "unit", "noValue", "color", "thresholds", "mappings", "links"];
  const isForNumbers = (id) => ["unit", "thresholds"].includes(id);
  return properties.map((id) => ({
    id,
    path: id,
    name: id,
    process: data.identityOverrideProcessor,
    shouldApply: (field) => !isForNumbers(id) || field.type === data.FieldType.number,
  }));
});
