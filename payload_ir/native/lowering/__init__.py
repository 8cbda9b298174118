"""From any payload to the ops that code generation knows: IR in, IR out."""
