// Package broker lets a task use a credential that it never gets.
//
// The task has a placeholder. For the host that a credential belongs to, the egress proxy hands
// connections to a Broker in place of the host. That ends their TLS with a certificate of its own,
// and passes each request on:
//
//	task ── placeholder ──▶ Broker ── real value, verified TLS ──▶ host
//	task ◀───── masked ──── Broker ◀────────────────────────────── host
//
// The value goes into headers only, and only to that host. Redirects are not followed, so
// the request that a task then makes elsewhere has the placeholder again.
//
//	binding.go     NAME@HOST, and placeholders
//	broker.go      one request on its way
//	listen.go      connections
//	authority.go   the certificates that tasks see
//	trust.go       those that the user's own tools accept
//	mask.go        replies
package broker
