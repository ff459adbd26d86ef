// Package policy decides what a task may do and see. It only decides: the packages under run/ and sandbox/ enforce the
// result.
//
// [Settings] are the sandbox's options, as flags or a configuration file give them. A profile, such as "agent", is a
// named set of defaults. [Config.Resolve] starts from a profile, applies the user's file, the project's .ws.toml and
// then the flags, and returns a [Policy]. The methods of Policy say which variables a task gets and which files are
// hidden from it. A [StandIn] is a copy of a file without its credentials, which a task gets in place of the file.
//
// The project's file arrives with the code, so until the user runs ws trust, it can only tighten the sandbox. A mistake
// in either file is an error that names the file, the line and the cause, and is never ignored.
//
// For example, the user's file chooses the agent profile, and an untrusted .ws.toml asks for net = "host" and memory =
// "1G". The memory limit applies, because it is lower than the profile's. The network stays an allowlist, and "net" is
// listed in Policy.Skipped so that the user can be told.
package policy
