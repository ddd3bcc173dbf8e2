"""The built-in banana world: a reimplementation of Udacity's Unity builds."""
