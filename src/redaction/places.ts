import type { NameClass } from "./names.ts";

/** Places with a syntax of their own. The last group of each is the credential, and the match ends with it. */
export const PLACES: { name: string; nameClass: NameClass; pattern: RegExp }[] = [
  {
    name: "password",
    nameClass: "password",
    pattern: /:\\*\/\\*\/[^\s"'`\\/:?#]{0,128}:([^\s"`\\/?#]{1,256})(?=@[\w[<$%{-])/g,
  },
  { name: "authorization", nameClass: "token", pattern: /(?:Bearer|bearer) ([\w.~+/-]{12,4096}=*)/g },
  {
    name: "password",
    nameClass: "password",
    pattern: /curl (?:[^\n]{0,120} )?(?:-u|--user) ?\\*["']?[\w.@-]*:([^\s"'\\]{1,256})/g,
  },
  {
    name: "password",
    nameClass: "password",
    pattern:
      /(?:mysql\w* (?:[^\n\\"]{0,120} )?-p|sshpass -p ?|redis-cli (?:[^\n\\"]{0,120} )?-a )'?([^\s"'\\]{1,256})/g,
  },
  {
    // Database clients accept a password whose `/`, `?` or `#` is not percent-encoded.
    name: "password",
    nameClass: "password",
    pattern:
      /(?:postgres|mysql|mariadb|mongodb|redis|amqp)[\w+]{0,16}:\\*\/\\*\/[\w.%-]{0,128}:(?!\d+[/?])([^\s"`\\@]{1,256})(?=@[\w[])/g,
  },
  // A token as a URL's user name, as git takes one.
  { name: "token", nameClass: "key", pattern: /:\\*\/\\*\/([\w-]{20,256})(?=@\w)/g },
  {
    name: "signature",
    nameClass: "key",
    pattern: /[?&](?:key|sig|(?:X-\w{3,4}-)?Signature)=([\w%+/=-]{20,1024})/g,
  },
  {
    // The private members of a JSON Web Key.
    name: "private_key",
    nameClass: "key",
    pattern: /"(?:k|(?:d|d?[pq]|qi)(?=\\*": ?\\*"[\w-]{43}))\\*": ?\\*"([\w-]{22,4096})(?=\\*")/g,
  },
  // The connection strings of Go's MySQL driver and of Oracle's JDBC driver.
  { name: "password", nameClass: "password", pattern: /:([^\s"'`\\:]{1,256})(?=@(?:tcp|unix)\()/g },
  { name: "password", nameClass: "password", pattern: /:thin:\w{1,64}\/([^\s"'`\\@]{1,256})(?=@)/g },
  {
    // A line of `.pgpass`.
    name: "password",
    nameClass: "password",
    pattern: /:(?:543\d|6432|6543):[\w*-]{1,64}:[\w*.@-]{1,64}:([^\s"\\:]{1,256})(?![^\s"\\])/g,
  },
  {
    // An entry of `.netrc`.
    name: "password",
    nameClass: "password",
    pattern:
      /machine [\w.-]{1,64}(?:\s|\\+[nrt]){1,16}login [\w.@+-]{1,64}(?:\s|\\+[nrt]){1,16}password ([^\s"\\]{1,256})/g,
  },
  {
    // SQL that gives a user a password.
    name: "password",
    nameClass: "password",
    pattern:
      /(?:identified (?:with \w{1,40} )?by|(?:with|encrypted|login|(?:user|role) \S{1,64}) password) '([^\s'"\\]{1,256})(?=')/gi,
  },
  {
    name: "password",
    nameClass: "password",
    pattern: /(?:docker|podman|az|oc) login (?:[^\n\\"]{0,120} )?-p '?([^\s"'\\]{1,256})/g,
  },
  {
    // Settings that have only a space before their value, as prose about them has too.
    name: "password",
    nameClass: "token",
    pattern:
      /(?:requirepass|masterauth|(?:ENV|set(?:x|env| -\w{1,4})?) \w{0,40}_(?:password|secret|token|key)) ([^\s"'`\\]{6,256})/gi,
  },
  {
    // Each cookie of a header after the first, which the header's name gives away.
    name: "cookie",
    nameClass: "token",
    pattern:
      /; (?<=[Cc]ookie\\{0,7}["']?: [^\n]{1,140})(?![Dd]omain|[Pp]ath)[\w.-]{1,64}=([\w%.+/=-]{12,4096})/g,
  },
];

/** Fast path: the match of every place has one of these, and few other texts do. */
export const PLACE_WORD =
  /@(?<=[^\s"]@)[\w[<$%{-]|:thin:|bearer |curl |mysql|sshpass |redis-cli|:(?:543\d|6432|6543):|identified |login |password '|requirepass |masterauth |_(?:password|secret|token|key) |cookie|(?:key|sig|signature)=|"(?:k|d|d?[pq]|qi)\\*": ?\\*"[\w-]{22}/i;
