// Package config reads git's configuration files, merges them by setting, and tells the settings that can make git
// run a program.
//
// The package does no I/O and never runs git, so it is safe on a file that a task wrote.
package config
