import mujoco

FLOOR = '<geom type="plane" size="3 3 .1" rgba=".6 .6 .6 1"/>'
SUN = '<light directional="true" pos="0 0 3" dir=".3 .2 -1"/>'


def scene(world, assets="", camera='pos="0 -2 1.5" xyaxes="1 0 0 0 1 2"'):
    return mujoco.MjModel.from_xml_string(f"""
        <mujoco>
          <statistic extent="2" center="0 0 .5"/>
          <visual><quality shadowsize="1024"/></visual>
          <asset>{assets}</asset>
          <worldbody><camera {camera}/>{world}</worldbody>
        </mujoco>""")


def body(geoms):
    return f'<body pos="0 0 .6" euler="30 40 10"><joint/>{geoms}</body>'
