"""Reading PTX: its syntax, its control flow and its data flow."""
