// Package broker lets a task use a credential without ever getting the credential's value.
//
// A [Binding] names a secret and the host that may get it, and a [Credential] adds the value. The task gets a
// placeholder: a harmless string that looks like the value. For a bound host, the egress proxy hands the task's
// connections to a [Broker]. The broker ends the TLS with a certificate from an authority of its own, which the task is
// made to trust, and passes each request on. It masks the reply, which means that it overwrites any value with stars:
//
//	task ── placeholder ──▶ Broker ── real value, verified TLS ──▶ host
//	task ◀───── masked ──── Broker ◀────────────────────────────── host
//
// The broker keeps these invariants:
//   - A value goes only to its own host, and only over verified TLS or to this machine's loopback.
//   - A value goes only into headers. The exception is a refresh token, which goes only into the body of a request for
//     new tokens.
//   - Each use is reported before the value is sent.
//   - Redirects are not followed, so the request that a task then makes elsewhere has the placeholder again.
//
// For example, with --secret GH_TOKEN@api.github.com, a task sends the placeholder in its Authorization header. The
// broker puts the token in its place, reports the use, and sends the request to api.github.com. If the reply echoes the
// token, the task sees stars.
//
// The broker also serves the hosts that a task may only download from, because the proxy can't see inside TLS.
package broker
