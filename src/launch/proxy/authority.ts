import {
  createHash,
  generateKeyPairSync,
  type KeyObject,
  randomBytes,
  sign,
  X509Certificate,
} from "node:crypto";
import { isIP } from "node:net";
import { AsnConvert, OctetString } from "@peculiar/asn1-schema";
import * as x509 from "@peculiar/asn1-x509";

const COMMON_NAME = "2.5.4.3";
const ECDSA_WITH_SHA256 = new x509.AlgorithmIdentifier({ algorithm: "1.2.840.10045.4.3.2" });
/** A program may run under a shifted clock. The key ends with this process, so a long validity risks nothing. */
const VALIDITY = { notBefore: new Date("1970-01-02"), notAfter: new Date("9999-01-01") };

interface Party {
  name: x509.Name;
  publicKey: x509.SubjectPublicKeyInfo;
  privateKey: KeyObject;
  keyId: Uint8Array;
}

/** A certificate authority whose key exists only in this process's memory. */
export class Authority {
  /** The root certificate, in PEM. */
  readonly root: string;
  /** The file name under which OpenSSL looks for the root in a folder of roots. */
  readonly fileName: string;
  readonly #issuer = newParty("retake proxy authority");
  /** All hosts share one key. */
  readonly #server = newParty("retake proxy");
  readonly #certificates = new Map<string, string>();

  constructor() {
    this.root = this.#issue(this.#issuer, [
      critical(x509.id_ce_basicConstraints, new x509.BasicConstraints({ cA: true, pathLenConstraint: 0 })),
      critical(x509.id_ce_keyUsage, new x509.KeyUsage(x509.KeyUsageFlags.keyCertSign)),
    ]);
    // OpenSSL hashes a name in lower case, and without the two bytes that open its sequence.
    const hash = createHash("sha1").update(der(this.#issuer.name).subarray(2)).digest();
    this.fileName = `${hash.subarray(0, 4).reverse().toString("hex")}.0`;
  }

  /** What a TLS server needs to answer as `host`, which is a name or an IP address. */
  identityOf(host: string): { key: string; cert: string } {
    const name = new x509.GeneralName(isIP(host) ? { iPAddress: host } : { dNSName: host });
    const cert =
      this.#certificates.get(host) ??
      this.#issue(this.#server, [
        critical(x509.id_ce_basicConstraints, new x509.BasicConstraints()),
        critical(x509.id_ce_keyUsage, new x509.KeyUsage(x509.KeyUsageFlags.digitalSignature)),
        extension(x509.id_ce_extKeyUsage, new x509.ExtendedKeyUsage([x509.id_kp_serverAuth])),
        extension(x509.id_ce_subjectAltName, new x509.SubjectAlternativeName([name])),
      ]);
    this.#certificates.set(host, cert);
    return { cert, key: String(this.#server.privateKey.export({ type: "pkcs8", format: "pem" })) };
  }

  #issue(subject: Party, extensions: x509.Extension[]): string {
    const issuer = this.#issuer;
    const keyIdentifier = new x509.KeyIdentifier(issuer.keyId);
    const tbsCertificate = new x509.TBSCertificate({
      version: x509.Version.v3,
      // The first byte makes the number positive, and its encoding the shortest.
      serialNumber: Uint8Array.of(1, ...randomBytes(15)).buffer,
      signature: ECDSA_WITH_SHA256,
      issuer: issuer.name,
      validity: new x509.Validity(VALIDITY),
      subject: subject.name,
      subjectPublicKeyInfo: subject.publicKey,
      extensions: new x509.Extensions([
        ...extensions,
        // Python demands both since 3.13.
        extension(x509.id_ce_subjectKeyIdentifier, new x509.SubjectKeyIdentifier(subject.keyId)),
        extension(x509.id_ce_authorityKeyIdentifier, new x509.AuthorityKeyIdentifier({ keyIdentifier })),
      ]),
    });
    const signatureValue = Uint8Array.from(sign("sha256", der(tbsCertificate), issuer.privateKey)).buffer;
    const signed = new x509.Certificate({
      tbsCertificate,
      signatureAlgorithm: ECDSA_WITH_SHA256,
      signatureValue,
    });
    return new X509Certificate(der(signed)).toString();
  }
}

/** The name gets a random ending, since a program may trust the authorities of several processes. */
function newParty(title: string): Party {
  const { publicKey, privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const encoded = publicKey.export({ type: "spki", format: "der" });
  const keyId = createHash("sha1").update(encoded).digest();
  const value = new x509.AttributeValue({ utf8String: `${title} ${keyId.toString("hex", 0, 4)}` });
  const commonName = new x509.AttributeTypeAndValue({ type: COMMON_NAME, value });
  return {
    name: new x509.Name([new x509.RelativeDistinguishedName([commonName])]),
    publicKey: AsnConvert.parse(encoded, x509.SubjectPublicKeyInfo),
    privateKey,
    keyId: Uint8Array.from(keyId),
  };
}

function extension(extnID: string, value: unknown): x509.Extension {
  return new x509.Extension({ extnID, extnValue: new OctetString(AsnConvert.serialize(value)) });
}

function critical(extnID: string, value: unknown): x509.Extension {
  return Object.assign(extension(extnID, value), { critical: true });
}

function der(value: unknown): Buffer {
  return Buffer.from(AsnConvert.serialize(value));
}
