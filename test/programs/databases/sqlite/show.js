import { inspect } from "node:util";

/** Prints what `work` gives or throws, with its types. Durations differ between runs, and are left out. */
export async function show(label, work, ErrorClass = Error) {
  const print = (value) =>
    console.log(
      label,
      inspect(value, { depth: 5, breakLength: Infinity }).replace(/duration: [\d.e-]+/g, ""),
    );
  try {
    print(await work());
  } catch (error) {
    print({
      thrown: error.constructor.name,
      isOfClass: error instanceof ErrorClass,
      ...error,
      message: error.message,
    });
  }
}

export const SCHEMA = `
  create table notes (id integer primary key, text unique, data blob, big integer, password text);
  create table log (note integer);
  create trigger logged after insert on notes begin insert into log values (new.id); end;`;

export const COUNT_TO = "with recursive n(i) as (select 1 union all select i + 1 from n) select i from n";
