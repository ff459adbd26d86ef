// Package talk carries what the user has to say to a workspace's agent.
//
// A comment is a remark of the user's on a file or a line. Its anchor is what finds that line again after edits. A
// reversal is a rewind, revert, discard or undo. A fact is a lasting condition: a file in conflict, or a host that
// was refused. A notice is the text that tells an agent of the comments, reversals and facts that are new to it.
//
// # Invariants
//
//   - Comments are kept in the journal (store.Talk), which no task can reach. So only the user can comment.
//   - Tell records a notice in the journal before returning the notice, so the agent hears nothing twice. If the
//     notice then fails to reach the model, Untell makes its contents new again.
//   - Whatever a task may have chosen, such as a file's name, goes into a notice only through the function quote,
//     so that the model can't take a task's text for the user's words.
//   - A notice is at most longestNotice bytes. Comments that don't fit wait for the next notice.
//
// # Example
//
// The user comments on line 21 of a, and Add stores hashes of the lines around it. The agent, still at work, inserts
// two lines at the top. As its next turn begins, Tell compares the hashes with the file, and names "a:23".
package talk
